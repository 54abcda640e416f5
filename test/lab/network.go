package lab

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strconv"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// A Network is a switch on which every address reaches every other.
type Network struct {
	t      testing.TB
	links  *netlink.Handle
	bridge *netlink.Bridge
	ports  int
}

// A Host has a network namespace, and so a firewall and a loopback, of its own.
type Host struct {
	// Addr is its first address.
	Addr    string
	t       testing.TB
	ns      netns.NsHandle
	network *Network
	port    netlink.Link
	// These lead into the host's own files, if it has any.
	root  string
	enter []string
}

// NewNetwork returns a network without hosts.
func NewNetwork(t testing.TB) *Network {
	t.Helper()
	_, links := newNamespace(t)
	n := &Network{t: t, links: links, bridge: &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "switch", TxQLen: -1}, MulticastSnooping: new(false)}}
	Must(t, links.LinkAdd(n.bridge))
	Must(t, links.LinkSetUp(n.bridge))
	return n
}

func newNamespace(t testing.TB) (ns netns.NsHandle, links *netlink.Handle) {
	t.Helper()
	Must(t, onOwnThread(func() (err error) {
		ns, err = netns.New()
		if err != nil {
			return err
		}
		links, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		// As systemd sets it. With the kernel's 10, nginx drops what it sends to syslog. Older kernels hide it in a user namespace.
		_ = os.WriteFile("/proc/sys/net/unix/max_dgram_qlen", []byte("512"), 0)
		return errors.Join(err, os.WriteFile("/proc/sys/net/ipv6/conf/default/accept_dad", []byte("0"), 0))
	}))
	t.Cleanup(func() { links.Close(); Must(t, ns.Close()) })
	return ns, links
}

// onOwnThread lets do change its thread's namespace.
func onOwnThread(do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err == nil {
			err = errors.Join(do(), netns.Set(home), home.Close())
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}

// Host plugs in a new host.
func (n *Network) Host(addrs ...string) *Host {
	t := n.t
	t.Helper()
	ns, links := newNamespace(t)
	n.ports++
	attrs := netlink.NewLinkAttrs()
	attrs.Name = "port" + strconv.Itoa(n.ports)
	attrs.MasterIndex = n.bridge.Index
	port := netlink.NewVeth(attrs)
	port.PeerName = "eth0"
	port.PeerNamespace = netlink.NsFd(ns)
	Must(t, n.links.LinkAdd(port))
	Must(t, n.links.LinkSetUp(port))

	eth0, err := links.LinkByName("eth0")
	Must(t, err)
	Must(t, links.LinkSetUp(eth0))
	Must(t, links.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}))
	for _, addr := range addrs {
		Must(t, links.AddrAdd(eth0, &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(addr)), Flags: unix.IFA_F_NODAD}))
	}
	for _, everywhere := range []string{"0.0.0.0/0", "::/0"} {
		_, dst, _ := net.ParseCIDR(everywhere)
		Must(t, links.RouteAdd(&netlink.Route{LinkIndex: eth0.Attrs().Index, Dst: dst, Scope: netlink.SCOPE_LINK}))
	}
	// The kernel finishes all this a moment later. Were the first search for a neighbour lost
	// meanwhile, the host would be silent for a second, as if it were banned.
	awaitCarrier(t, links, eth0)
	awaitCarrier(t, n.links, port)
	for _, addr := range addrs {
		awaitLocal(t, links, addr)
	}
	return &Host{Addr: addrs[0], t: t, ns: ns, network: n, port: port}
}

func awaitCarrier(t testing.TB, links *netlink.Handle, link netlink.Link) {
	t.Helper()
	Eventually(t, link.Attrs().Name+" is up", func() bool {
		now, err := links.LinkByIndex(link.Attrs().Index)
		Must(t, err)
		return now.Attrs().OperState == netlink.OperUp
	})
}

// awaitLocal waits for an address's local route, which is the last step in taking one up.
func awaitLocal(t testing.TB, links *netlink.Handle, addr string) {
	t.Helper()
	Eventually(t, addr+" is taken up", func() bool {
		routes, err := links.RouteGet(net.ParseIP(addr))
		Must(t, err)
		return routes[0].Type == unix.RTN_LOCAL
	})
}

// Unplug makes the host's packets vanish, without a word to either end.
func (h *Host) Unplug() { Must(h.t, h.network.links.LinkSetNoMaster(h.port)) }

// Replug undoes Unplug.
func (h *Host) Replug() { Must(h.t, h.network.links.LinkSetMaster(h.port, h.network.bridge)) }

// Do runs a function in the host's namespace. Sockets and processes that it makes stay there.
func (h *Host) Do(do func() error) error {
	return onOwnThread(func() error {
		if err := netns.Set(h.ns); err != nil {
			return err
		}
		return do()
	})
}

// Dial connects from one of the host's addresses, or from any if that is empty.
func (h *Host) Dial(ctx context.Context, network, from, to string) (conn net.Conn, err error) {
	var dialer net.Dialer
	if from != "" {
		local := netip.AddrPortFrom(netip.MustParseAddr(from), 0)
		dialer.LocalAddr = net.TCPAddrFromAddrPort(local)
		if network == "udp" {
			dialer.LocalAddr = net.UDPAddrFromAddrPort(local)
		}
	}
	err = h.Do(func() (err error) {
		conn, err = dialer.DialContext(ctx, network, to)
		return err
	})
	return conn, err
}

// Listen opens a TCP port until the test ends.
func (h *Host) Listen(address string) (listener net.Listener) {
	h.t.Helper()
	Must(h.t, h.Do(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	}))
	h.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Claim gives the host all addresses of a prefix, as seen from its peers. Single addresses would
// overflow the neighbour table, which all namespaces share.
func (h *Host) Claim(prefix string, peers ...*Host) {
	h.t.Helper()
	h.Run("ip", "route", "add", "local", prefix, "dev", "lo")
	Must(h.t, h.Do(func() error { return os.WriteFile("/proc/sys/net/ipv6/ip_nonlocal_bind", []byte("1"), 0) }))
	for _, peer := range peers {
		peer.Run("ip", "route", "add", prefix, "via", h.Addr, "dev", "eth0", "onlink")
	}
}
