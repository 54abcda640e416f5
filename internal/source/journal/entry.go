package journal

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// usedFields are those that every entry is asked for. Its cursor and time come anyway.
var usedFields = []string{"MESSAGE", "SYSLOG_IDENTIFIER", "_COMM", "_PID", "_UID", "_HOSTNAME", "_TRANSPORT", "_SYSTEMD_UNIT"}

// An entry has the fields by their names, since a journalmatch may ask for any.
type entry map[string]text

// A text is a field as journalctl prints it: a string, an array of bytes if that would not be UTF-8, or an array of several of those.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(t))
	}
	var binary []byte
	if json.Unmarshal(data, &binary) == nil {
		*t = text(binary)
		return nil
	}
	var several []text
	err := json.Unmarshal(data, &several)
	*t = cmp.Or(several...)
	return err
}

func (e entry) time() time.Time {
	microseconds, _ := strconv.ParseInt(string(e["__REALTIME_TIMESTAMP"]), 10, 64) // journalctl's own number
	return time.UnixMicro(microseconds).UTC()
}

var asOneWord = strings.NewReplacer(" ", "_", "\n", "_", ":", "_")

// appendLine writes "TIME stdout host program[pid]: message". The journal does not tell a service's two streams apart,
// and breaks them at any line break that a client plants, so both count as stderr.
func (e entry) appendLine(lines []byte) []byte {
	stream := "stdout"
	if e["_TRANSPORT"] == "stdout" {
		stream = "stderr"
	}
	program, message := e.programAndMessage()
	tag := asOneWord.Replace(program)
	if e["_PID"] != "" {
		tag += "[" + string(e["_PID"]) + "]"
	}
	host := asOneWord.Replace(string(cmp.Or(e["_HOSTNAME"], "-")))
	lines = e.time().AppendFormat(lines, time.RFC3339Nano)
	return fmt.Appendf(lines, " %s %s %s: %s\n", stream, host, tag, strings.ReplaceAll(message, "\n", `\n`))
}

// hostAndTag is what journald leaves in a message of syslog's that names its host, as nginx's do.
var hostAndTag = regexp.MustCompile(`^\S+ (\w+): `)

func (e entry) programAndMessage() (program, message string) {
	message = string(e["MESSAGE"])
	if e["SYSLOG_IDENTIFIER"] == "" && e["_TRANSPORT"] == "syslog" {
		if header := hostAndTag.FindStringSubmatch(message); header != nil {
			return header[1], message[len(header[0]):]
		}
	}
	return string(cmp.Or(e["SYSLOG_IDENTIFIER"], e["_COMM"], "-")), message
}
