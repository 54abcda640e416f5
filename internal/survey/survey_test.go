package survey

import (
	"reflect"
	"strings"
	"testing"
)

func FuzzACommentChangesNothingInADump(f *testing.F) {
	f.Add("# configuration file /etc/nginx/nginx.conf:\nhttp { log_format a '$remote_addr \\' $status'; access_log /a a; include b/*; set_real_ip_from 10.0.0.0/8;\n" +
		"server { access_by_lua_block { x = '}' -- }\n } location / { limit_req zone=a; } } }\n# configuration file /etc/nginx/b/c:\ninclude b/c;")
	f.Fuzz(func(t *testing.T, dump string) {
		plain, err := Read(dump)
		if err != nil || strings.HasSuffix(dump, `\`) {
			return
		}
		if commented, err := Read(dump + "\n# access_log /b; } '\n"); err != nil || !reflect.DeepEqual(commented.AccessLogs, plain.AccessLogs) {
			t.Fatalf("%+v, but with a comment %+v (%v)", plain, commented, err)
		}
	})
}
