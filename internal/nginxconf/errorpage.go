package nginxconf

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// StaticFile is the file with which a block answers a path. It is empty where anything but root and alias has a say.
func StaticFile(block *Directive, path string) string {
	isOwn := func(name string) bool { return block.Own(name) != nil }
	haveASay := []string{"return", "rewrite", "try_files", "if", "content_by_lua_block", "content_by_lua_file"}
	if block.Pass() != nil || slices.ContainsFunc(haveASay, isOwn) {
		return ""
	}
	file := block.Setting("root").Arg(0) + path
	if alias := block.Setting("alias"); alias != nil {
		_, prefix := alias.Parent.Pattern()
		file = alias.Arg(0) + strings.TrimPrefix(path, prefix)
	}
	// A relative root, as the default is, lies under a prefix that nginx -T does not show.
	if !strings.HasPrefix(path, "/") || !strings.HasPrefix(file, "/") || file == path || strings.Contains(file, "$") {
		return ""
	}
	return file
}

// ErrorPage is the one for a status that is effective in a block, or nil.
func ErrorPage(block *Directive, status int) *Directive {
	for _, page := range block.Effective("error_page") {
		if slices.Contains(page.Args, strconv.Itoa(status)) {
			return page
		}
	}
	return nil
}

// ErrorPageTarget is where an error_page leads, without the query.
func ErrorPageTarget(page *Directive) string {
	target, _, _ := strings.Cut(page.Arg(len(page.Args)-1), "?")
	return target
}

// FollowErrorPage returns the block in which an error_page ends, and the status that is then logged.
func FollowErrorPage(from, page *Directive, status int) (block *Directive, shown int) {
	target := ErrorPageTarget(page)
	override, overrides := strings.CutPrefix(page.Arg(max(len(page.Args)-2, 0)), "=")
	if !strings.HasPrefix(target, "/") && !strings.HasPrefix(target, "@") {
		return from, http.StatusFound
	}
	block = from.Server().Locate(target, nil)
	if fixed, err := strconv.Atoi(override); overrides && err == nil {
		return block, fixed
	}
	for _, answer := range block.Own("return") {
		code, err := strconv.Atoi(answer.Arg(0))
		if err != nil {
			return block, http.StatusFound
		}
		// A return with a text keeps the status of the refusal.
		if overrides || len(answer.Args) == 1 || code/100 == 3 {
			return block, code
		}
	}
	if overrides {
		return block, http.StatusOK
	}
	return block, status
}
