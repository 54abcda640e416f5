package inspect

import (
	"fmt"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/sshdconf"
	"github.com/edgeban/edgeban/internal/survey"
)

// SSHD finds the jails for sshd whose bans would miss its ports. It takes the folder of sshd's configuration.
func SSHD(cfg *config.Config, folder string) (advice survey.AdviceList) {
	ports, found := sshdconf.Ports(folder)
	for _, j := range cfg.Enabled() {
		both, _ := banner.ParsePorts(string(j.Ports) + "," + string(ports)) // too many are not covered either
		if found && j.FilterName == "sshd" && both != j.Ports {
			advice.Add(survey.Advice{Position: j.PortsAt, Problem: fmt.Sprintf("sshd listens on %s, and the bans of [%s] are on %s, so they do not stop it: set port = %[1]s", ports, j.Name, j.Ports)})
		}
	}
	return advice
}
