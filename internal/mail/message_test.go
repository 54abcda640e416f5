package mail

import (
	"bytes"
	"fmt"
	"maps"
	"net"
	"net/mail"
	"slices"
	"strings"
	"testing"
)

func FuzzNoTextAddsAHeaderOrARecipient(f *testing.F) {
	f.Add("a\r\nBcc: c@x.example\r\n\r\nb", "Bcc: c@x.example\r\n.\r\n", "Ann")
	f.Add(strings.Repeat("word ", 40)+"é\u2028", "\xff\x00", "a\r\nBcc: c@x.example")
	f.Fuzz(func(t *testing.T, subject, body, name string) {
		to, err := ParseAddresses(name + " <b@x.example>")
		if err != nil || len(to) == 0 {
			to = []string{"b@x.example"}
		}
		message, err := Message{From: "a@x.example", To: to, Subject: subject, Body: body}.encode()
		if err != nil {
			return
		}
		var wire bytes.Buffer
		if _, err := message.WriteTo(&wire); err != nil {
			t.Fatal(err)
		}
		read, err := mail.ReadMessage(bytes.NewReader(wire.Bytes()))
		if err != nil {
			t.Fatalf("%v in %q", err, &wire)
		}
		const want = "[Auto-Submitted Content-Transfer-Encoding Content-Type Date From Message-Id Mime-Version Subject To]"
		if names := slices.Sorted(maps.Keys(read.Header)); fmt.Sprint(names) != want {
			t.Errorf("the headers are %s in %q", names, &wire)
		}
		if recipients, err := message.GetRecipients(); len(recipients) != len(to) {
			t.Errorf("the recipients of %q are %q: %v", to, recipients, err)
		}
	})
}

func TestAServerThatTalksOnAndOnIsCutOff(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Write(bytes.Repeat([]byte("220-and so on\r\n"), 10*maxHeard/15)) // which the client cuts short
			_ = conn.Close()
		}
	}()
	server := Server{Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port}
	if err := server.Send(t.Context(), Message{From: "a@x.example", To: []string{"b@x.example"}}); err == nil || !strings.Contains(err.Error(), "more than 1 MiB") {
		t.Errorf("got %v", err)
	}
}
