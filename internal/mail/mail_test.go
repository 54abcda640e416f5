package mail_test

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"net/textproto"
	"os"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/mail"
)

func TestServers(t *testing.T) {
	for text, want := range map[string]mail.Server{
		"smtp://localhost/":         {Host: "localhost", Port: 25},
		"SMTP://a%40b:p%2Fw@mx\r\n": {Host: "mx", Port: 587, User: "a@b", Password: "p/w"},
		"smtps://[::1]":             {Host: "::1", Port: 465, TLS: true},
	} {
		if got, err := mail.ParseServer(text); err != nil || *got != want {
			t.Errorf("%q gives %+v and %v", text, got, err)
		}
	}
	for _, text := range []string{"localhost:25", "smtp://ann:s3cr3t/x@mx", "smtp://ann:12#s3cr3t@mx", "smtp://ann:s3cr3t@mx:99999", "https://ann:s3cr3t@mx"} {
		if _, err := mail.ParseServer(text); err == nil || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"a@x.example b@x.example,root,": "[<a@x.example> <b@x.example> <root@localhost>] <nil>", "Ann B <a@x.example>, b@x.example": `["Ann B" <a@x.example> <b@x.example>] <nil>`,
		"a@@x": `[] "a@@x" is no mail address: write ops@example.com`,
	} {
		if got := fmt.Sprintln(mail.ParseAddresses(text)); got != want+"\n" {
			t.Errorf("%q gives %s", text, got)
		}
	}
}

func TestAPasswordIsNotSentWithoutTLSToAHostThatMayBeElsewhere(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	heard := make(chan string, 1)
	go func() { heard <- offerPlainLogin(listener) }()
	// This spelling reaches loopback, but is not taken for it.
	server := mail.Server{Host: "LOCALHOST", Port: listener.Addr().(*net.TCPAddr).Port, User: "ann", Password: "s3cr3t"}
	err = server.Send(t.Context(), mail.Message{From: "a@x.example", To: []string{"b@x.example"}})
	if err == nil || !strings.Contains(err.Error(), "STARTTLS") {
		t.Fatalf("got %v", err)
	}
	if commands := <-heard; strings.Contains(commands, "AUTH") {
		t.Errorf("the server heard %q", commands)
	}
}

func TestAPasswordIsSentOverTLSFromTheStart(t *testing.T) {
	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	trusted := t.TempDir() + "/ca.pem"
	if err := os.WriteFile(trusted, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SSL_CERT_FILE", trusted)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", web.TLS)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	heard := make(chan string, 1)
	go func() { heard <- offerPlainLogin(listener) }()
	server := mail.Server{Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port, TLS: true, User: "ann", Password: "s3cr3t"}
	err = server.Send(t.Context(), mail.Message{From: "a@x.example", To: []string{"b@x.example"}})
	if commands := <-heard; !strings.Contains(commands, "AUTH PLAIN") {
		t.Errorf("the server heard %q, and Send says %v", commands, err)
	}
}

// offerPlainLogin lets nobody in. Once the client has hung up, it returns what the client said.
func offerPlainLogin(listener net.Listener) (heard string) {
	conn, err := listener.Accept()
	if err != nil {
		return ""
	}
	defer conn.Close()
	talk := textproto.NewConn(conn)
	for reply := "220 ready"; talk.PrintfLine("%s", reply) == nil; reply = "250-mx\r\n250 AUTH PLAIN" {
		line, err := talk.ReadLine()
		if err != nil {
			break
		}
		heard += line + "\n"
	}
	return heard
}
