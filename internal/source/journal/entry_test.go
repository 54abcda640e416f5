package journal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/edgeban/edgeban/internal/parse/wrapper"
)

// asJournalctl prints a field as a string, or else as an array of bytes.
func asJournalctl(field string) []byte {
	if !utf8.ValidString(field) {
		return []byte(strings.ReplaceAll(fmt.Sprintf("%d", []byte(field)), " ", ","))
	}
	quoted, _ := json.Marshal(field) // a string always can be
	return quoted
}

func FuzzAWritersTextChangesNoOtherFieldOfItsEntry(f *testing.F) {
	f.Add("a\n1970-01-01T00:00:01Z stdout web sshd[1]: b", "x sshd[1]:\n")
	f.Add("\xff\",\"_UID\":\"0", "")
	f.Fuzz(func(t *testing.T, message, identifier string) {
		printed := fmt.Sprintf(`{"__REALTIME_TIMESTAMP":"1500000","_UID":"1000","_PID":"7","_TRANSPORT":"stdout","MESSAGE":%s,"SYSLOG_IDENTIFIER":%s}`+"\n",
			asJournalctl(message), asJournalctl(identifier))
		e, err := readEntry(bufio.NewReaderSize(strings.NewReader(printed), len(printed)))
		if err != nil || (Query{}).believes(e) {
			t.Fatalf("%s is believed, or gives %v", printed, err)
		}
		raw, rest, _ := bytes.Cut(e.appendLine(nil), []byte("\n"))
		var line wrapper.Line
		unwrapper := wrapper.Unwrapper{Kind: wrapper.Journal}
		if err := unwrapper.Unwrap(raw, &line); err != nil || len(rest) > 0 {
			t.Fatalf("%q is followed by %q, and gives %v", raw, rest, err)
		}
		if string(line.Text) != strings.ReplaceAll(message, "\n", `\n`) || line.Stream != wrapper.Errors || line.Time.UnixMicro() != 1_500_000 {
			t.Errorf("%q reads as %+v", raw, line)
		}
	})
}

func TestAnEntryOfTenTimesTheLimitCostsOnlyItself(t *testing.T) {
	printed := `{"MESSAGE":"` + strings.Repeat("a", 10*maxEntry) + `"}` + "\n" + `{"MESSAGE":"next"}` + "\n"
	output := bufio.NewReaderSize(strings.NewReader(printed), maxEntry)
	if _, err := readEntry(output); !errors.Is(err, errUnreadable) {
		t.Errorf("the long one gives %v", err)
	}
	if e, err := readEntry(output); e["MESSAGE"] != "next" {
		t.Errorf("the next gives %.40q and %v", e["MESSAGE"], err)
	}
}
