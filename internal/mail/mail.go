// Package mail sends plain text by SMTP.
package mail

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/mail"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	gomail "github.com/wneessen/go-mail"

	"github.com/edgeban/edgeban/internal/safetext"
)

// A Server takes mail. Its Password is a secret.
type Server struct {
	Host string
	Port int
	// TLS is true if the connection begins with it, and not with STARTTLS.
	TLS            bool
	User, Password string
}

// ParseServer reads smtp://HOST or smtps://HOST, with any user:password@ and port. It never quotes the text.
func ParseServer(text string) (*Server, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "smtp" && u.Scheme != "smtps" || u.Hostname() == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return nil, errors.New("write smtp://localhost, smtp://host:587 or smtps://host. Put any user:password@ before the host, with %2F, %23 and %3F for a /, # or ? in the password")
	}
	s := &Server{Host: u.Hostname(), TLS: u.Scheme == "smtps", User: u.User.Username()}
	s.Password, _ = u.User.Password()
	usualPort := "25"
	if s.TLS {
		usualPort = "465"
	} else if s.User != "" {
		usualPort = "587"
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), usualPort), 10, 16)
	if err != nil || port == 0 {
		return nil, errors.New("the port must be from 1 to 65535")
	}
	s.Port = int(port)
	return s, nil
}

// ParseAddresses reads a list with commas or spaces. A bare name such as root is one of this host.
func ParseAddresses(text string) (addresses []string, _ error) {
	items := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '\n' })
	if !strings.Contains(text, "<") {
		items = strings.Fields(strings.Join(items, " "))
	}
	for _, item := range items {
		if !strings.Contains(item, "@") {
			item += "@localhost"
		}
		address, err := mail.ParseAddress(item)
		if err != nil {
			return nil, fmt.Errorf("%q is no mail address: write ops@example.com", item)
		}
		addresses = append(addresses, address.String())
	}
	return addresses, nil
}

// A Message may hold a client's text in its Body. Its Subject is escaped.
type Message struct {
	From          string
	To            []string
	Subject, Body string
}

func (m Message) encode() (*gomail.Msg, error) {
	message := gomail.NewMsg(gomail.WithNoDefaultUserAgent())
	if err := errors.Join(message.From(m.From), message.To(m.To...)); err != nil {
		return nil, err
	}
	message.Subject(safetext.Escape(m.Subject))
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	message.SetBodyString(gomail.TypeTextPlain, m.Body)
	return message, nil
}

// Send returns once the server has taken the message.
func (s *Server) Send(ctx context.Context, m Message) error {
	message, err := m.encode()
	if err != nil {
		return err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	client, err := gomail.NewClient(s.Host, append(s.options(), gomail.WithDialContextFunc(s.dialerFor(ctx)))...)
	if err == nil {
		err = client.DialAndSendWithContext(ctx, message)
	}
	if err != nil { // which may quote the server
		return errors.New(safetext.Excerpt([]byte(err.Error())))
	}
	return nil
}

// dialerFor closes its connections when sending ends. The library leaves one open if it cannot log in, and heeds no context once it has dialled.
func (s *Server) dialerFor(sending context.Context) gomail.DialContextFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(sending, func() { _ = conn.Close() })
		if !s.TLS {
			return &boundedConn{Conn: conn}, nil
		}
		secure := tls.Client(&boundedConn{Conn: conn}, &tls.Config{ServerName: s.Host, MinVersion: tls.VersionTLS12})
		return secure, secure.HandshakeContext(ctx)
	}
}

// maxHeard bounds what a server says about one message, since the library holds an answer of any length in memory.
const maxHeard = 1 << 20

type boundedConn struct {
	net.Conn
	heard int
}

func (c *boundedConn) Read(text []byte) (int, error) {
	if c.heard > maxHeard {
		return 0, fmt.Errorf("the server has said more than %d MiB", maxHeard>>20)
	}
	n, err := c.Conn.Read(text)
	c.heard += n
	return n, err
}

// options never let a password cross a network in the clear. On loopback they ask for no TLS, since a local server's certificate is seldom valid.
func (s *Server) options() []gomail.Option {
	addr, _ := netip.ParseAddr(s.Host)
	local := s.Host == "localhost" || addr.IsLoopback()
	options := []gomail.Option{gomail.WithPort(s.Port)}
	authentication := gomail.SMTPAuthAutoDiscover
	switch {
	case local && !s.TLS:
		options = append(options, gomail.WithTLSPolicy(gomail.NoTLS))
		authentication = gomail.SMTPAuthPlainNoEnc
	case s.User == "" || s.TLS:
		options = append(options, gomail.WithTLSPolicy(gomail.TLSOpportunistic))
	default:
		options = append(options, gomail.WithTLSPolicy(gomail.TLSMandatory))
	}
	if s.User != "" {
		options = append(options, gomail.WithSMTPAuth(authentication), gomail.WithUsername(s.User), gomail.WithPassword(s.Password))
	}
	return options
}

// Settings are those of [alerts]. Server is nil if no mail is sent.
type Settings struct {
	Server *Server
	From   string
	To     []string
}
