// Package snippet looks at how nginx uses edgeban's snippets. It finds where one changes what a site does,
// and writes the lines that send a path through the proxy without that.
package snippet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/nginxconf"
	"github.com/edgeban/edgeban/internal/survey"
)

// Folder is where the packages install the snippets.
const Folder = "/usr/share/edgeban/nginx"

type directive = nginxconf.Directive

// Advise needs nothing of edgeban's own configuration.
func Advise(s *survey.Survey, advice *survey.AdviceList) {
	for _, server := range s.Servers {
		adviseOnGate(server, advice)
		for _, location := range server.Within("location") {
			switch {
			case isRouted(location):
				adviseOnRouted(location, advice)
			case isSnippetsOwn(location):
				adviseOnOverrides(location, advice)
			}
		}
	}
}

// isRouted is true of a location with edgeban-route.conf.
func isRouted(location *directive) bool {
	return slices.ContainsFunc(location.Own("proxy_set_header"), isMarker)
}

func isMarker(header *directive) bool { return strings.HasPrefix(header.Arg(1), "edgeban-route ") }

// isSnippetsOwn is true of the location that edgeban-proxy.conf brings, or a copy of that file.
func isSnippetsOwn(location *directive) bool {
	modifier, pattern := location.Pattern()
	return survey.PassesToProxy(location) && !isRouted(location) && modifier.IsRegex() && strings.Contains(pattern, `[/;.\x5c\s]`)
}

func isEdgebans(location *directive) bool {
	return survey.InSnippet(location) || survey.PassesToProxy(passingBlock(location))
}

// passingBlock is the named location to which a block's try_files leaves what is no file, or else the block itself.
func passingBlock(block *directive) *directive {
	for _, try := range block.Own("try_files") {
		name := try.Arg(len(try.Args) - 1)
		if block.Name == "location" && block.Pass() == nil && strings.HasPrefix(name, "@") {
			return block.Server().Locate(name, nil)
		}
	}
	return block
}

// ownerOf is the block that would serve a path if no location led to edgeban.
func ownerOf(server *directive, path string) *directive { return server.Locate(path, isEdgebans) }

// passOf follows try_files to the location that hands a block's requests to an application. It may return nil.
func passOf(block *directive) *directive {
	for _, try := range block.Own("try_files") {
		if fallback, _, _ := strings.Cut(try.Arg(len(try.Args)-1), "?"); strings.HasPrefix(fallback, "@") || strings.HasPrefix(fallback, "/") {
			return cmp.Or(block.Pass(), ownerOf(block.Server(), fallback).Pass())
		}
	}
	return block.Pass()
}

func label(block *directive) string {
	if block.Name == "server" {
		return survey.Label(block)
	}
	return block.String()
}
