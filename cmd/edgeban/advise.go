package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/advice"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/replay"
)

type adviseFlags struct {
	rate          string
	burst, rows   int
	logins, paths []string
}

func newAdvise() *cobra.Command {
	var flags adviseFlags
	command := &cobra.Command{
		Use:   "advise FILE...",
		Short: "Propose the rate limits that fit a site's logs, or try one",
		Long: "Propose the limit_req that spares a site's visitors, and say whom it would have refused. With --rate, say that of any limit.\n" +
			"It changes nothing. The files are access logs: plain, gzip or - for standard input. Give it a day's or a week's.",
		Example: `  edgeban advise /var/log/nginx/access.log*
  edgeban advise --login /account/enter /var/log/nginx/access.log
  edgeban advise --rate 10r/s --burst 20 --path '/api/*' /var/log/nginx/access.log`,
		Args: cobra.MinimumNArgs(1),
	}
	command.Flags().StringVar(&flags.rate, "rate", "", "forecast a limit of this `rate`, such as 10r/s or 30r/m")
	command.Flags().IntVar(&flags.burst, "burst", 0, "the burst of that limit")
	command.Flags().StringSliceVar(&flags.paths, "path", nil, "let that limit count only this `path`, such as /api/*; may be repeated")
	command.Flags().StringSliceVar(&flags.logins, "login", nil, "a login's `path`, besides the usual ones; may be repeated")
	command.Flags().IntVar(&flags.rows, "limit", 10, "the most addresses to list; --json has them all")
	addLogFormatFlag(command)
	return action(command, true, func(in invocation) error {
		limit, err := flags.parse(command)
		if err != nil {
			return usageError{err}
		}
		cfg, err := config.LoadJails(in.configDir)
		if err != nil {
			return err
		}
		settings, err := cfg.Advice(flags.logins)
		if err != nil {
			return err
		}
		settings.Only, _ = filter.ParsePaths(strings.Join(flags.paths, " ")) // parse has tried them
		if limit != nil {
			return forecast(in, cfg, advice.NewLog(settings), *limit, flags.rows)
		}
		return advise(in, cfg, advice.NewLog(settings), flags.rows)
	})
}

// parse returns nil if no limit is given.
func (f adviseFlags) parse(command *cobra.Command) (*advice.Limit, error) {
	given := command.Flags().Changed
	if _, err := filter.ParsePaths(strings.Join(slices.Concat(f.logins, f.paths), " ")); err != nil {
		return nil, err
	}
	if err := checkLimit(f.rows); err != nil {
		return nil, err
	}
	switch {
	case f.burst < 0 || f.burst > 1e9:
		return nil, errors.New("--burst must be a number from 0 to a billion")
	case !given("rate") && (given("burst") || given("path")):
		return nil, errors.New("--burst and --path describe a limit to try: give its --rate too")
	case given("rate") && given("login"):
		return nil, errors.New("--login is for a proposal: to try a limit on a login, give its --path")
	case !given("rate"):
		return nil, nil
	}
	rate, err := advice.ParseRate(f.rate)
	if err != nil {
		return nil, fmt.Errorf("--rate: %w", err)
	}
	return &advice.Limit{Rate: rate, Burst: f.burst}, nil
}

type logReader func(context.Context, replay.Options, []*replay.Input) (replay.Summary, error)

// fill reads the files. If one breaks off, it returns that error apart, since the rest can still be judged.
func fill(in invocation, log *advice.Log, options replay.Options, read logReader) (brokeOff, err error) {
	logs, err := openLogs(in.args, true)
	defer logs.close()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(in.Context())
	defer stop()
	options.OnRequest = func(r *parse.Request) {
		log.Add(r)
		if log.Full {
			stop()
		}
	}
	summary, brokeOff := read(ctx, options, logs.inputs)
	logs.clearBar()
	if log.Full {
		brokeOff = nil
	}
	if err := errors.Join(in.Context().Err(), reportReading(in.printer, summary, log.Requests)); err != nil {
		return nil, cmp.Or(brokeOff, err)
	}
	return brokeOff, nil
}

func forecast(in invocation, cfg *config.Config, log *advice.Log, limit advice.Limit, rows int) error {
	options, err := replayOptions(in, cfg)
	if err != nil {
		return err
	}
	brokeOff, err := fill(in, log, options, replay.Skim)
	if err != nil {
		return err
	}
	result, doubts, err := log.Forecast(limit)
	if err != nil {
		return err
	}
	if in.asJSON {
		for _, hit := range result.Hits {
			printJSON(in.printer, hit)
		}
		in.remarkf("%s", describeForecast(result, "request"))
	} else {
		printForecast(in.printer, result, "request", rows)
	}
	printDoubts(in.printer, doubts)
	return brokeOff
}

// An idleJail is one that is off or only observes, and would have banned.
type idleJail struct {
	Name    string   `json:"jail"`
	Enabled bool     `json:"enabled"`
	Clients []string `json:"clients"`
	// Browsers counts the ordinary visitors among them.
	Browsers int `json:"visitors"`
}

type fullAdvice struct {
	advice.Advice
	Jails []idleJail `json:"jails"`
}

func advise(in invocation, cfg *config.Config, log *advice.Log, rows int) error {
	off := cfg.IdleJails()
	options, err := replayOptions(in, cfg, off...)
	if err != nil {
		return err
	}
	banned := map[string][]netip.Prefix{}
	options.OnBan = func(ban banner.Record) { banned[ban.Jail] = append(banned[ban.Jail], ban.Client) }
	brokeOff, err := fill(in, log, options, replay.Run)
	if err != nil {
		return err
	}
	all := fullAdvice{Jails: []idleJail{}}
	all.Advice, err = log.Advise()
	if err != nil {
		return err
	}
	for _, j := range options.Settings.Jails {
		isOff := slices.ContainsFunc(off, func(other *jail.Settings) bool { return other.Name == j.Name })
		if clients := client.Outermost(banned[j.Name]); len(clients) > 0 && (isOff || j.Enforce == banner.Observe) {
			idle := idleJail{Name: j.Name, Enabled: !isOff, Browsers: log.BrowsersAmong(clients)}
			for _, prefix := range clients {
				idle.Clients = append(idle.Clients, client.Name(prefix))
			}
			all.Jails = append(all.Jails, idle)
		}
	}
	if in.asJSON {
		printJSON(in.printer, all)
	} else {
		printFullAdvice(in.printer, all, rows)
	}
	printDoubts(in.printer, all.Doubts)
	return brokeOff
}
