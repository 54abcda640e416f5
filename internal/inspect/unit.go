package inspect

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
)

// unitFolders is in the order in which systemd looks.
var unitFolders = []string{"/etc/systemd/system", "/run/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"}

// dynamicID is one that systemd may give a user whom it makes up.
const dynamicID = 61184

// A service is what edgeban's unit says of the daemon's rights.
type service struct {
	installed    bool
	user         string
	groups       []string
	readsAnyFile bool
	hidesHomes   bool
}

// readService begins with the shipped unit's values, which hold if none is installed yet.
func readService() service {
	s := service{user: "edgeban", groups: []string{"adm"}, hidesHomes: true}
	var dropIns []string
	for _, folder := range unitFolders {
		if own := (service{installed: true}); !s.installed && own.apply(filepath.Join(folder, "edgeban.service")) {
			s = own
		}
		found, _ := filepath.Glob(filepath.Join(folder, "edgeban.service.d/*.conf")) // the pattern is valid
		dropIns = append(found, dropIns...)
	}
	for _, path := range dropIns {
		s.apply(path)
	}
	return s
}

func (s *service) apply(path string) (found bool) {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	options, _ := unit.DeserializeOptions(file) // what is malformed systemd passes over too
	for _, option := range options {
		switch option.Name {
		case "User":
			s.user = option.Value
		case "Group", "SupplementaryGroups":
			s.groups = append(s.groups, strings.Fields(option.Value)...)
		case "AmbientCapabilities":
			s.readsAnyFile = s.readsAnyFile || strings.Contains(option.Value, "CAP_DAC_")
		case "ProtectHome":
			s.hidesHomes = option.Value == "yes" || option.Value == "true" || option.Value == "tmpfs"
		}
	}
	return true
}

func (s service) ids() (uid int, gids []int) {
	uid = dynamicID
	gids = []int{dynamicID}
	var groups []string
	if account, err := user.Lookup(cmp.Or(s.user, "root")); err == nil {
		uid, _ = strconv.Atoi(account.Uid) // a number on Linux
		groups, _ = account.GroupIds()
		gids = nil
		groups = append([]string{account.Gid}, groups...)
	}
	for _, name := range s.groups {
		if group, err := user.LookupGroup(name); err == nil {
			name = group.Gid
		}
		groups = append(groups, name)
	}
	for _, group := range groups {
		if gid, err := strconv.Atoi(group); err == nil {
			gids = append(gids, gid)
		}
	}
	return uid, gids
}
