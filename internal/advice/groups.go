package advice

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/crawler"
)

// A Group is addresses that each stay under the limit, and together send much.
type Group struct {
	// By is agent, asn, network, or crowd for those that have nothing in common but how they behave.
	By        string `json:"by"`
	Key       string `json:"key"`
	Requests  int    `json:"requests"`
	Addresses int    `json:"addresses"`
	Note      string `json:"note"`
	// Rule has the lines for rules.d, or none if no rule is safe.
	Rule []string `json:"rule"`
}

const (
	minGroupRequests = 1000
	// A group sends at least one in so many of all requests. A wide one must send more, since more people are in it.
	narrowShare, wideShare, crowdShare = 50, 10, 4
	// heavierFactor is how much more than others an address must send, where nothing else tells it from a visitor.
	heavierFactor = 5
	maxGroups     = 10
)

// A cluster is the suspects that share a key.
type cluster struct {
	key      string
	members  []*sender
	requests int
}

// A search is for the groups of one log.
type search struct {
	*Log
	usual
	all []*sender
	// suspects pass the limit, and do not browse.
	suspects []*sender
	placed   map[*sender]bool
	groups   []Group
}

// findGroups takes nil if there is no limit.
func (l *Log) findGroups(all []*sender, u usual, limit *Limit) []Group {
	f := &search{Log: l, usual: u, all: all, placed: map[*sender]bool{}, groups: []Group{}}
	for _, s := range all {
		if s.protection != "" || s.browses() || s.kind == isGuesser {
			continue
		}
		if limit == nil || l.refusals(s.times, *limit, likeliest) == 0 {
			f.suspects = append(f.suspects, s)
		}
	}
	if l.ASNs != nil {
		f.findASNs()
	}
	f.findNetworks()
	f.findAgents()
	f.findCrowd()
	return f.groups
}

// heavy returns the largest clusters by a key. The key of a sender may be empty.
func (f *search) heavy(among []*sender, share int, keyOf func(*sender) string) []*cluster {
	clusters := map[string]*cluster{}
	for _, s := range among {
		key := keyOf(s)
		if clusters[key] == nil {
			clusters[key] = &cluster{key: key}
		}
		clusters[key].members = append(clusters[key].members, s)
		clusters[key].requests += len(s.times)
	}
	delete(clusters, "")
	maps.DeleteFunc(clusters, func(_ string, c *cluster) bool {
		return c.requests < minGroupRequests || uint64(c.requests*share) < f.counted
	})
	if len(clusters) == 0 {
		return nil
	}
	browsing := map[string]int{}
	for _, s := range f.all {
		if s.browses() {
			browsing[keyOf(s)] += len(s.times)
		}
	}
	// Where many browsers share the key, the rest are most likely browsers with a full cache.
	maps.DeleteFunc(clusters, func(key string, c *cluster) bool { return 4*browsing[key] > c.requests || !f.standsOut(c) })
	found := slices.SortedFunc(maps.Values(clusters), func(a, b *cluster) int {
		return cmp.Or(cmp.Compare(b.requests, a.requests), cmp.Compare(a.key, b.key))
	})
	return found[:min(len(found), maxGroups)]
}

// standsOut keeps the most common browser or app of a site without assets from being a group.
func (f *search) standsOut(c *cluster) bool {
	programs := 0
	for _, s := range c.members {
		if s.kind != isVisitor || f.hasAssets() {
			programs += len(s.times)
		}
	}
	others, othersRequests := len(f.all)-len(c.members), int(f.counted)-c.requests
	isHeavier := others >= minVisitors && c.requests*others >= heavierFactor*othersRequests*len(c.members)
	mayBeOffice := len(c.members) == 1 && !c.members[0].keepsOn(officeSeconds)
	return 2*programs > c.requests || isHeavier && !mayBeOffice
}

func (f *search) unplaced() []*sender {
	return slices.DeleteFunc(slices.Clone(f.suspects), func(s *sender) bool { return f.placed[s] })
}

// unplacedButApps leaves out those whom a rule on their provider would shut out, since an app can answer no challenge.
func (f *search) unplacedButApps() []*sender {
	return slices.DeleteFunc(f.unplaced(), func(s *sender) bool { return s.kind == isVisitor && s.agent.claims() == claimsProgram })
}

func (f *search) add(by string, c *cluster, note string, rule ...string) {
	for _, s := range c.members {
		f.placed[s] = true
	}
	if len(rule) > 0 {
		rule = append([]string{fmt.Sprintf("[rule advised-%d]", len(f.groups)+1)}, rule...)
	}
	f.groups = append(f.groups, Group{By: by, Key: c.key, Requests: c.requests, Addresses: len(c.members), Note: note, Rule: append([]string{}, rule...)})
}

const challengeNote = "a challenge lets in the browsers there and verified search engines, but no app"

func (f *search) findASNs() {
	found := f.heavy(f.unplacedButApps(), wideShare, func(s *sender) string { return f.ASNs.Find(s.addr) })
	for _, c := range found {
		number, _, _ := strings.Cut(c.key, " ")
		f.add("asn", c, challengeNote, "asn = "+number, "action = challenge")
	}
}

// findNetworks first looks for wide ones, since a scraper that is spread over many small ones fills none.
func (f *search) findNetworks() {
	f.addNetworks(f.heavy(f.unplacedButApps(), wideShare, func(s *sender) string { return wideNetworkOf(s.addr).String() }))
	f.addNetworks(f.heavy(f.unplaced(), narrowShare, func(s *sender) string { return client.NetworkOf(client.Single(s.addr)).String() }))
}

func (f *search) addNetworks(found []*cluster) {
	for _, c := range found {
		c.key = client.Name(cover(c.members))
		f.add("network", c, challengeNote, "address = "+c.key, "action = challenge")
	}
}

func wideNetworkOf(addr netip.Addr) netip.Prefix {
	if addr.Is4() {
		return netip.PrefixFrom(addr, client.WidestIPv4).Masked()
	}
	return netip.PrefixFrom(addr, client.WidestIPv6).Masked()
}

// cover is the network around nine in ten of some senders' requests, so that a few strays do not widen it.
// It is no smaller than a /24 or a /48, unless there is only one sender.
func cover(members []*sender) netip.Prefix {
	if len(members) == 1 && members[0].addr.Is4() {
		return client.Single(members[0].addr)
	}
	total := 0
	for _, s := range members {
		total += len(s.times)
	}
	median, seen := members[0], 0
	for _, s := range members {
		if 2*seen < total {
			median = s
		}
		seen += len(s.times)
	}
	for prefix := client.NetworkOf(client.Single(median.addr)); ; prefix = netip.PrefixFrom(prefix.Addr(), prefix.Bits()-1).Masked() {
		within := 0
		for _, s := range members {
			if prefix.Contains(s.addr) {
				within += len(s.times)
			}
		}
		if 10*within >= 9*total {
			return prefix
		}
	}
}

// plainAgent admits what a rule reads as just that text: no star, no comment and no variable. Clients have chosen it.
var plainAgent = regexp.MustCompile(`^\w+([ ]?[\w./:,()+@=-]+;?)*$`)

// findAgents names a crawler even if its network is named too. It leaves out a browser's agent that such a rule has dealt with.
func (f *search) findAgents() {
	among := slices.DeleteFunc(slices.Clone(f.suspects), func(s *sender) bool { return f.placed[s] && s.agent.claims() == claimsBrowser })
	found := f.heavy(among, narrowShare, func(s *sender) string { return cmp.Or(s.agent.text, "-") })
	for _, c := range found {
		claimed, condition := c.members[0].agent, "user_agent = "+c.key
		isPlain := c.key == "-" || plainAgent.MatchString(c.key)
		c.key = claimed.show()
		if claimed.text == "" {
			c.key = "(none)"
		}
		switch {
		case claimed.claims() == claimsCrawler && crawler.NamesEngine(claimed.text):
			f.add("agent", c, "it says it is a search engine, which you may want: slow it in robots.txt, or in its owner's console")
		case !isPlain:
			f.add("agent", c, "no rule is given, since the agent has characters that a rule would read as more than text")
		case claimed.claims() == claimsCrawler:
			f.add("agent", c, "it says it is a crawler", condition, "not_path = /robots.txt", "action = deny")
		case claimed.claims() == claimsBrowser:
			f.add("agent", c, "it says it is a browser, and does not behave like one; a challenge lets real ones in", condition, "action = challenge")
		default:
			f.add("agent", c, "a program, which may be your own app or a customer's: if not, remove dry_run", condition, "action = deny", "dry_run = true")
		}
	}
}

func (f *search) findCrowd() {
	const key = "addresses that say they are browsers, and load no assets"
	var c cluster
	for _, s := range f.unplaced() {
		if s.agent.claims() == claimsBrowser {
			c.members = append(c.members, s)
			c.requests += len(s.times)
		}
	}
	if f.hasAssets() && c.requests >= minGroupRequests && uint64(c.requests*crowdShare) >= f.counted {
		c.key = key
		f.add("crowd", &c, "they share no network or agent: copy /usr/share/edgeban/rules.d/50-browsers.conf, which challenges browsers during a crowd")
	}
}
