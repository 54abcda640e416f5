package limiter

import "testing"

func TestTheNarrowestHostWinsAsInNginx(t *testing.T) {
	routes := []Route{{Name: "any", Match: []Match{"/login"}}, {Name: "all", Match: []Match{"*.a.example/login"}}, {Name: "blogs", Match: []Match{"*.blog.a.example/login"}}}
	for host, want := range map[string]int{"b.example": 0, "www.a.example": 1, "sam.blog.a.example": 2} {
		if got := RouteFor(routes, "GET", host, "/login"); got != want {
			t.Errorf("%s takes route %d", host, got)
		}
	}
	if got := RouteFor(routes, "GET", "b.example", "/other"); got >= 0 {
		t.Errorf("another path takes route %d", got)
	}
}
