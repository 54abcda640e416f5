package nft

import (
	"errors"
	"fmt"
	"os"

	"github.com/google/nftables"
)

// CheckAccess reports whether this process may use nftables. It changes nothing.
func CheckAccess() error {
	_, err := new(nftables.Conn).ListTablesOfFamily(table.Family)
	if errors.Is(err, os.ErrPermission) {
		return errors.New("changing the firewall needs CAP_NET_ADMIN: run as root, or give the process that capability")
	}
	if err != nil {
		return fmt.Errorf("nftables is not available: is the kernel's nf_tables module loaded? (%w)", err)
	}
	return nil
}
