package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/explain"
	"github.com/edgeban/edgeban/internal/safetext"
)

// A printer writes data to standard output and remarks to standard error. It escapes all text,
// so that nothing from a client, a log or another host can steer the terminal.
type printer struct {
	asJSON  bool
	out     *bufio.Writer
	table   *tabwriter.Writer
	remarks io.Writer
	err     error
}

func newPrinter(data, remarks io.Writer, asJSON bool) *printer {
	out := bufio.NewWriter(data)
	return &printer{asJSON: asJSON, out: out, table: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), remarks: remarks}
}

// row prints cells, aligned with those of the rows next to it.
func (p *printer) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = safetext.Escape(cell)
	}
	fmt.Fprintln(p.table, strings.Join(cells, "\t"))
}

func (p *printer) linef(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

func (p *printer) remarkf(format string, args ...any) {
	p.err = p.flush()
	fmt.Fprintln(p.remarks, safetext.Escape(fmt.Sprintf(format, args...)))
}

func printJSON[T any](p *printer, object T) {
	if err := json.NewEncoder(p.out).Encode(object); p.err == nil {
		p.err = err
	}
}

// printTable prints a row for each item, or with --json an object.
func printTable[T any](p *printer, items []T, headings []string, cells func(T) []string) {
	if len(items) == 0 && !p.asJSON {
		p.remarkf("none")
	} else if !p.asJSON {
		p.row(headings...)
	}
	for _, item := range items {
		if p.asJSON {
			printJSON(p, item)
		} else {
			p.row(cells(item)...)
		}
	}
}

func (p *printer) flush() error {
	if p.err != nil {
		return p.err
	}
	return errors.Join(p.table.Flush(), p.out.Flush())
}

func showTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func wording() explain.Wording { return explain.Wording{Stamp: showTime, Now: time.Now()} }

func showEnd(e control.Entry) string { return wording().End(e.Until) }
