package lab

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
)

// imageConfiguration has the settings of nginx.conf in the official image, but for its user.
const imageConfiguration = `user www-data;
worker_processes 2;
error_log /var/log/nginx/error.log notice;
pid /run/nginx.pid;
events { worker_connections 1024; }
http {
    include /etc/nginx/mime.types;
    default_type application/octet-stream;
    log_format main '$remote_addr - $remote_user [$time_local] "$request" '
                    '$status $body_bytes_sent "$http_referer" '
                    '"$http_user_agent" "$http_x_forwarded_for"';
    access_log /var/log/nginx/access.log main;
    sendfile on;
    keepalive_timeout 65;
    include /etc/nginx/conf.d/*.conf;
}
`

const dockerCommand = `#!/bin/sh
case "$*" in
"exec web "*) shift 2; exec nsenter --net --mount --target %d "$@" ;;
"inspect --format {{.LogPath}} web") echo %s ;;
*) echo "the lab's docker does not know: $*" >&2; exit 1 ;;
esac
`

// A Container stands in for the official nginx image under Docker, which the lab cannot run. It is the machine's nginx with
// the image's nginx.conf, in network and mount namespaces of its own. A script on its host answers docker exec and docker inspect for the name web.
type Container struct {
	host, inside *Host
	nginx        *Process
	log          string
	copying      sync.WaitGroup
	writing      sync.Mutex
}

// RunContainer publishes the container's port 80 on a host from AsDebian, and mounts a folder from Dir as its conf.d.
func (h *Host) RunContainer(port int, confD string) *Container {
	h.t.Helper()
	c := &Container{host: h, inside: h.behindDNAT(port).WithOwnFiles()}
	c.inside.Save("/etc/nginx/nginx.conf", imageConfiguration)
	c.inside.Shell("mount --bind " + confD + " /etc/nginx/conf.d; mkdir /var/lib/nginx /var/log/nginx\n" +
		"ln -s /dev/stdout /var/log/nginx/access.log; ln -s /dev/stderr /var/log/nginx/error.log")
	h.t.Cleanup(c.copying.Wait)
	c.start()
	return c
}

// behindDNAT returns a host that is reached as a container on Docker's default bridge is.
func (h *Host) behindDNAT(port int) *Host {
	h.t.Helper()
	ns, _ := newNamespace(h.t)
	inside := &Host{Addr: "172.17.0.2", t: h.t, ns: ns}
	pair := netlink.NewVeth(netlink.NewLinkAttrs())
	pair.Name = "docker0"
	pair.PeerName = "eth0"
	pair.PeerNamespace = netlink.NsFd(ns)
	Must(h.t, h.Do(func() error { return netlink.LinkAdd(pair) }))
	h.Shell(fmt.Sprintf(`ip addr add 172.17.0.1/16 dev docker0; ip link set docker0 up; echo 1 >/proc/sys/net/ipv4/ip_forward
		nft 'table ip nat { chain DOCKER { type nat hook prerouting priority dstnat; tcp dport %d dnat to 172.17.0.2:80; }; }'`, port))
	inside.Shell("ip addr add 172.17.0.2/16 dev eth0; ip link set eth0 up; ip route add default via 172.17.0.1")
	return inside
}

// RotateLog does what Docker does at max-size.
func (c *Container) RotateLog() {
	c.host.t.Helper()
	c.writing.Lock()
	defer c.writing.Unlock()
	c.host.Run("sh", "-ec", `mv "$0" "$0.1"; install -m 640 /dev/null "$0"`, c.log)
}

// Replace removes the container with its log, and runs one with another ID.
func (c *Container) Replace() {
	c.host.t.Helper()
	c.nginx.Stop()
	c.copying.Wait()
	c.host.Run("rm", "-r", filepath.Dir(c.log))
	// edgeban takes lines from the old log's last second for copies, and reports log_gap.
	nextSecond := time.Now().Add(50 * time.Millisecond).Truncate(time.Second).Add(time.Second)
	Eventually(c.host.t, "the old log's last second is over", func() bool { return time.Now().After(nextSecond) })
	c.start()
}

func (c *Container) start() {
	t := c.host.t
	t.Helper()
	id := strings.ToLower(rand.Text())
	c.log = "/var/lib/docker/containers/" + id + "/" + id + "-json.log"
	// These are Docker's modes: the group root can open a log by its name, but can list no folder.
	c.host.Run("install", "-d", "-m", "710", "/var/lib/docker", "/var/lib/docker/containers", filepath.Dir(c.log))
	c.host.Run("install", "-m", "640", "/dev/null", c.log)
	streams := []*os.File{c.logStream("stdout"), c.logStream("stderr")}
	c.nginx = c.inside.startWith(streams, []string{"sh", "-c",
		`exec >&3 2>&4; echo "/docker-entrypoint.sh: Configuration complete; ready for start up"; exec nginx -g "daemon off;"`})
	for _, stream := range streams {
		Must(t, stream.Close())
	}
	c.host.addCommand("docker", fmt.Sprintf(dockerCommand, c.nginx.PID(), c.log))
	Eventually(t, "nginx runs in the container", func() bool { return strings.Contains(Read(t, c.host.Path(c.log)), "start worker process ") })
}

// logStream returns a pipe whose lines go into the log as the driver json-file writes them.
func (c *Container) logStream(name string) *os.File {
	t := c.host.t
	t.Helper()
	path := c.host.Path(c.log)
	reader, writer, err := os.Pipe()
	Must(t, err)
	c.copying.Go(func() {
		defer reader.Close()
		for lines := bufio.NewScanner(reader); lines.Scan(); {
			entry := map[string]string{"log": lines.Text() + "\n", "stream": name, "time": time.Now().UTC().Format(time.RFC3339Nano)}
			if err := c.appendJSON(path, entry); err != nil {
				t.Error(err)
			}
		}
	})
	return writer
}

// appendJSON opens the file each time, and so follows a rotation.
func (c *Container) appendJSON(path string, entry any) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(entry), file.Close())
}
