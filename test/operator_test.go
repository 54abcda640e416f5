package test

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/test/lab"
)

// An operator follows docs/recipes.md on a Debian host, with the real paths, users and rights.
type operator struct {
	*lab.Host
	t       *testing.T
	network *lab.Network
	// names has pairs of a path or name in the manual, and the one to use here.
	names []string
}

// newOperator has installed the package, and nothing runs yet.
func newOperator(t *testing.T) *operator {
	t.Helper()
	o := newOperatorWithoutEdgeban(t)
	o.InstallPackage("..")
	return o
}

func newOperatorWithoutEdgeban(t *testing.T) *operator {
	t.Helper()
	network, edge := newEdge(t)
	return &operator{edge.AsDebian(), t, network, []string{"https://example.com", site4}}
}

// addSite enables a site as Debian's guides do. Its home page says its name.
func (o *operator) addSite(name string, lines ...string) {
	o.t.Helper()
	o.Save("/var/www/"+name+"/index.html", name)
	o.Save("/etc/nginx/sites-available/"+name, "server {\n\tserver_name "+name+";\n\t"+strings.Join(lines, "\n\t")+"\n}\n")
	o.Run("ln", "-s", "/etc/nginx/sites-available/"+name, "/etc/nginx/sites-enabled/")
}

func (o *operator) addStaticSite(name string, lines ...string) {
	o.t.Helper()
	o.addSite(name, append(lines, "root /var/www/"+name+";", "location / {", "\ttry_files $uri $uri/ =404;", "}")...)
}

func (o *operator) startExampleSite() {
	o.t.Helper()
	o.addStaticSite("example.com", "listen 80 default_server;", "listen [::]:80 default_server;")
	o.Paste("systemctl start nginx")
}

// A block is a file's text or some commands, as the manual prints them.
type block struct{ language, text string }

// A procedure is one recipe: the blocks of each numbered step, and those that show that it works.
type procedure struct {
	steps [][]block
	proof []block
}

var (
	stepNumber = regexp.MustCompile(`(?m)^\d+\. `)
	stepIndent = regexp.MustCompile(`(?m)^   `)
	// The first line of a file's block has its path, and says so if the block is only a part of the file.
	fileHeading = regexp.MustCompile(`^# (/[^\s,]+)(, (?:first )?in the server block)?\n`)
)

// read changes nothing but the operator's names.
func (o *operator) read(heading string) (p procedure) {
	o.t.Helper()
	section := strings.NewReplacer(o.names...).Replace(manualSection(o.t, "recipes.md", "## "+heading))
	steps, proof, found := strings.Cut(section, "**See that it works.**")
	equal(o.t, heading+" says how to see that it works", found, true)
	for _, step := range stepNumber.Split(steps, -1)[1:] {
		p.steps = append(p.steps, blocksIn(stepIndent.ReplaceAllString(step, "")))
	}
	p.proof = blocksIn(proof)
	return p
}

func blocksIn(text string) (blocks []block) {
	for _, match := range codeBlock.FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, block{match[1], match[2]})
	}
	return blocks
}

// numbered returns the blocks of the steps with these numbers.
func (p procedure) numbered(numbers ...int) (blocks []block) {
	for _, number := range numbers {
		blocks = append(blocks, p.steps[number-1]...)
	}
	return blocks
}

// follow takes all steps of a recipe.
func (o *operator) follow(heading string) procedure {
	o.t.Helper()
	p := o.read(heading)
	o.do(slices.Concat(p.steps...)...)
	return p
}

// do returns what the commands have printed. The operator would have to stop at a warning, so there may be none.
func (o *operator) do(blocks ...block) (printed string) {
	o.t.Helper()
	for _, b := range blocks {
		if b.language != "sh" {
			o.write(b)
			continue
		}
		// One by one, since a shell's -e overlooks a failure before &&.
		for command := range strings.Lines(strings.ReplaceAll(b.text, "|\n", "|")) {
			printed += o.Paste("set -o pipefail; " + command)
		}
	}
	equal(o.t, "a warning in\n"+printed, strings.Contains("\n"+printed, "\nwarning:"), false)
	return printed
}

func (o *operator) write(b block) {
	o.t.Helper()
	heading := fileHeading.FindStringSubmatch(b.text)
	equal(o.t, "this names its file:\n"+b.text, heading != nil, true)
	path, text := heading[1], b.text
	if heading[2] != "" {
		text = strings.ReplaceAll(o.Run("cat", path), "server {\n", "server {\n"+strings.TrimPrefix(text, heading[0]))
	}
	o.Save(path, text)
}

func (o *operator) banned() (clients []string) {
	o.t.Helper()
	for _, ban := range lab.Decode[control.Entry](o.t, o.Run(lab.Binary(), "list", "--json")) {
		clients = append(clients, ban.Client)
	}
	slices.Sort(clients)
	return slices.Compact(clients)
}

// endsWith wants exactly these clients banned, and no problem in status.
func (o *operator) endsWith(clients ...string) {
	o.t.Helper()
	slices.Sort(clients)
	equal(o.t, "the banned clients", o.banned(), clients)
	o.Paste("edgeban status --check")
}

// floodsUntilDropped goes on for as long as a slow machine needs.
func floodsUntilDropped(t *testing.T, abuser *lab.Client, address string, headers ...string) {
	t.Helper()
	var flood sync.WaitGroup
	defer flood.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for range 8 {
		flood.Go(func() {
			for ctx.Err() == nil {
				_, _ = abuser.Try(ctx, http.MethodGet, "http://"+address, "", headers...) // the ban cuts it off
			}
		})
	}
	abuser.AwaitDrop(address)
}
