package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

// A recipe is the blocks under one heading of the manual, by their languages.
type recipe map[string]string

var codeBlock = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")

// manualSection is the text of a page from one heading to the next.
func manualSection(t *testing.T, page, heading string) string {
	t.Helper()
	_, section, found := strings.Cut(lab.Read(t, "../docs/"+page), "\n"+heading+"\n")
	equal(t, page+" has "+heading, found, true)
	section, _, _ = strings.Cut(section, "\n##")
	return section
}

// readRecipe changes nothing but folders and names, by the given pairs.
func readRecipe(t *testing.T, heading string, pairs ...string) recipe {
	t.Helper()
	snippets := snippetFolder(t)
	section := manualSection(t, "logins.md", "### "+heading)
	r := recipe{"nginx": "access_log DIR/access.log; include " + snippets + "/edgeban-http.conf;\n"}
	for _, block := range codeBlock.FindAllStringSubmatch(section, -1) {
		r[block[1]] += strings.NewReplacer(append(pairs, "/usr/share/edgeban/nginx", snippets)...).Replace(block[2])
	}
	return r
}

func (r recipe) start(t *testing.T, edge *lab.Host) *lab.Daemon {
	t.Helper()
	d := edge.Edgeban(lab.Files{"edgeban.conf": proxyListener, "limit.d/recipe.conf": r["ini"]})
	edge.Nginx(d.Dir, lab.NginxOptions{HTTP: r["nginx"]})
	equal(t, "warnings", strings.Contains(d.Output(), "WARN"), false)
	return d
}

func awaitListener(t *testing.T, host *lab.Host, network, address string) {
	t.Helper()
	lab.Eventually(t, address+" listens", func() bool {
		conn, err := host.Dial(t.Context(), network, "", address)
		return err == nil && conn.Close() == nil
	})
}

// followsTheRecipe fails three times, logs in through a challenge, and then fails until it is locked out.
func (v visitor) followsTheRecipe(form, route, wrong, welcome string) {
	v.t.Helper()
	send := func(password string) {
		// All in one step, since WordPress moves the focus and clears the password a moment after it loads.
		v.AwaitNextPage(func() {
			v.Eval(fmt.Sprintf(`document.querySelector("input[type=text]").value = "sam";
				document.querySelector("input[type=password]").value = %q; document.forms[0].requestSubmit()`, password))
		})
	}
	v.Open(form)
	for range 3 {
		send("rihgt")
		v.reads(wrong)
	}
	send("right")
	v.reads(welcome)
	equal(v.t, "challenges", v.d.Metric(`edgeban_requests_total{outcome="denied",route="`+route+`"}`), 1.0)

	v.Open(form + "?reauth=1")
	for range 5 {
		send("rihgt")
		v.reads(wrong)
	}
	send("right")
	v.reads("Too many failed attempts")
	contains(v.t, v.d.Run("locks", "Sam"), route)
}

const wordPressSettings = `<?php
define('DB_NAME', 'wordpress');
define('DB_USER', 'root');
define('DB_PASSWORD', '');
define('DB_HOST', 'localhost:' . __DIR__ . '/mysql.sock');
define('WP_HOME', 'http://` + edge4 + `');
define('WP_SITEURL', WP_HOME);
define('WP_HTTP_BLOCK_EXTERNAL', true);
define('DISABLE_WP_CRON', true);
$table_prefix = 'wp_';
function wp_mail() {}
require_once ABSPATH . 'wp-settings.php';
`

const wordPressInstaller = `define('WP_INSTALLING', true); require 'wp-load.php'; require 'wp-admin/includes/upgrade.php';
wp_install('Blog', 'sam', 'sam@example.com', false, '', 'right');`

// startWordPress returns its folder.
func startWordPress(t *testing.T, host *lab.Host) string {
	t.Helper()
	dir := lab.Dir(t)
	data := lab.Dir(t)
	host.Run("sh", "-ec", `cd /usr/share/wordpress; cp -r *.php wp-admin wp-content "$0"; ln -s "$PWD/wp-includes" "$0"; mkdir -p /run/php "$1/wordpress"`, dir, data)
	lab.Write(t, dir+"/wp-config.php", wordPressSettings)
	lab.Write(t, dir+"/fpm.conf", "[global]\nerror_log = "+dir+"/fpm.log\n[www]\nlisten = /run/php/php-fpm.sock\nlisten.mode = 0666\npm = static\npm.max_children = 2\n")
	fpm, err := filepath.Glob("/usr/sbin/php-fpm*")
	if len(fpm) == 0 {
		t.Fatal("php-fpm is missing", err)
	}
	host.Start(fpm[0], "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", dir+"/fpm.conf")
	host.Start("mariadbd", "--no-defaults", "--user=root", "--skip-grant-tables", "--skip-networking", "--skip-innodb", "--default-storage-engine=MyISAM",
		"--datadir="+data, "--socket="+dir+"/mysql.sock")
	awaitListener(t, host, "unix", dir+"/mysql.sock")
	host.Run("env", "-C", dir, "php", "-r", wordPressInstaller)
	awaitListener(t, host, "unix", host.Path("/run/php/php-fpm.sock"))
	return dir
}

func TestTheRecipeForWordPress(t *testing.T) {
	network, edge := newEdge(t)
	d := readRecipe(t, "WordPress", "/var/www/wordpress", startWordPress(t, edge)).start(t, edge)
	home := network.Host(bystanderAddr)
	visitor{home.Firefox(), t, d}.followsTheRecipe(site4+"/wp-login.php", "wordpress", "is incorrect", "Dashboard")

	for path, want := range map[string]int{"//wp-login.php": 429, "/wp-login%2ephp": 429, "/x/../wp-login.php": 429, "/wp-login.php/x.php": 404, "/xmlrpc.php": 403} {
		equal(t, path, home.From("").Send(http.MethodPost, site4+path, "log=SAM&pwd=right", formType).Status, want)
	}
}

const djangoSite = `
import sys, django
from django.conf import settings
settings.configure(
    SECRET_KEY="lab", ALLOWED_HOSTS=["*"], ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": sys.argv[1]}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions"],
    MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware", "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware"],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "OPTIONS": {"loaders": [("django.template.loaders.locmem.Loader",
        {"registration/login.html": "<form method=post>{% csrf_token %}{{ form.as_p }}<button>Log in</button></form>"})]}}])
django.setup()
from django.contrib.auth import models, views
from django.core.management import call_command
from django.http import HttpResponse
from django.urls import path
urlpatterns = [path("accounts/login/", views.LoginView.as_view()), path("accounts/profile/", lambda r: HttpResponse("Welcome, " + r.user.username))]
call_command("migrate", verbosity=0)
models.User.objects.create_user("sam", password="right")
call_command("runserver", "127.0.0.1:8000", use_reloader=False)
`

func TestTheRecipeForDjango(t *testing.T) {
	network, edge := newEdge(t)
	edge.Start("/usr/bin/python3", "-c", djangoSite, filepath.Join(lab.Dir(t), "db"))
	d := readRecipe(t, "Django or Rails").start(t, edge)
	chromium := network.Host(bystanderAddr).Chromium()
	awaitListener(t, edge, "tcp", appAddr)
	visitor{chromium.Browser, t, d}.followsTheRecipe(site4+"/accounts/login/", "app_login", "enter a correct username", "Welcome, sam")
}

func TestTheRecipeForDjangoFitsRails(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnprocessableEntity) }))
	readRecipe(t, "Django or Rails", "/accounts/login/", "/users/sign_in", "/accounts/login", "/users/sign_in", "field:username", "field:user[email]").start(t, edge)
	guesser := network.Client(abuserAddr)
	guess := func(email string) int {
		return guesser.Send(http.MethodPost, site4+"/users/sign_in", "user%5Bemail%5D="+email, formType).Status
	}
	equal(t, "guesses", []int{guess("a"), guess("a"), guess("a"), guess("a"), guess("b")}, []int{422, 422, 422, 403, 422})
}

func TestTheRecipeForAJSONAPI(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var given struct{ Password string }
		w.Header().Set("Access-Control-Allow-Origin", otherSite)
		if json.NewDecoder(r.Body).Decode(&given) == nil && given.Password == "right" {
			fmt.Fprint(w, `{"token": "t0ken"}`)
		} else {
			fmt.Fprint(w, `{"error": "no token for you"}`)
		}
	}))
	r := readRecipe(t, "A JSON API", "https://api.example.com", site4, "https://www.example.com", otherSite)
	r.start(t, edge)
	home := network.Host(bystanderAddr)
	home.Serve(strings.TrimPrefix(otherSite, "http://"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, r["html"]) }))
	browser := home.Chromium()
	browser.Open(otherSite)
	browser.Eval(`(async () => {
		const said = [];
		for (const password of ["a", "b", "c", "right", "a", "b", "c", "d", "e", "right"]) said.push(await logIn("sam@example.com", password));
		return said.join(" ");
	})().catch(String).then(said => window.said = said)`)
	browser.Await(`"said" in window`)
	const no = "That did not work. "
	contains(t, browser.Eval("said"), `"`+strings.Repeat(no, 3)+"Welcome. "+strings.Repeat(no, 5)+"Please try again in ")
}

func TestTheRecipeForSeveralSites(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve("127.0.0.1:8001", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("password") != "right" {
			fmt.Fprint(w, "<p>Wrong password</p>")
		}
	}))
	edge.Serve("127.0.0.1:8002", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("password") == "right" {
			http.Redirect(w, r, "/threads", http.StatusFound)
		} else {
			http.Redirect(w, r, "/login?failed", http.StatusFound)
		}
	}))
	readRecipe(t, "Several sites").start(t, edge)
	customer := network.Client(bystanderAddr)
	logIn := func(host, password string) lab.Reply {
		return customer.Send(http.MethodPost, site4+"/login", "email=sam&user=sam&password="+password, formType, "Host: "+host, "Accept: text/html")
	}
	for _, site := range []struct {
		host, contact string
		status        int
	}{{"www.shop.example.com", `href="mailto:help@shop.example.com"`, 200}, {"forum.example.com", `href="https://forum.example.com/help"`, 302}} {
		for _, password := range strings.Fields("right right right right right right a b c d right a b c d e") {
			equal(t, site.host+" with "+password, logIn(site.host, password).Status, site.status)
		}
		contains(t, logIn(site.host, "right").Body, "Too many failed attempts", site.contact)
	}
	equal(t, "the shop's other name", logIn("shop.example.com", "right").Status, 429)
	equal(t, "a name that no route has", logIn("other.example.com", "right").Status, 404)
}
