package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/cluster/redisconn"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/ini/value"
)

func readRedis(s *reader.Section) *redisconn.Settings {
	if s.Own == nil {
		return nil
	}
	r := &redisconn.Settings{}
	reader.Key(s, "url", r, parseRedisURL)
	r.Prefix = "edgeban"
	reader.Key(s, "prefix", &r.Prefix, func(text string) (string, error) { return value.Name(strings.TrimSuffix(text, ":")) })
	reader.Key(s, "mode", &r.Mode, value.OneOf(redisconn.Single, redisconn.Sentinel, redisconn.Cluster))
	reader.Key(s, "password_file", &r.Password, reader.SecretFile(s.Loader, reader.Password))
	reader.Key(s, "sentinel_username", &r.SentinelUsername, value.Name)
	reader.Key(s, "sentinel_password_file", &r.SentinelPassword, reader.SecretFile(s.Loader, reader.Password))
	reader.Key(s, "secret_file", &r.Keys, reader.SecretFile(s.Loader, parseSigningKeys))
	trust := readRedisTLS(s)
	s.RefuseUnknown()

	switch {
	case s.Value("url") == nil:
		s.Mistake(s.Own.Position, "[redis] needs a url, such as redis://10.0.0.5:6379")
	case r.Addrs == "":
	case (r.Mode == redisconn.Sentinel) != (r.MasterName != ""):
		s.Mistake(s.At("mode"), "mode = sentinel and ?master_name=NAME in the url go together")
	case r.Mode == redisconn.Single && strings.Contains(r.Addrs, " "):
		s.Mistake(s.At("mode"), "mode = single takes one address: drop addr from the url")
	case r.Mode == redisconn.Cluster && r.DB != 0:
		s.Mistake(s.At("url"), "url: Redis Cluster has only database 0; use prefix to share it")
	case r.TLS != nil:
		r.TLS = trust
	case trust.RootCAs != nil || trust.Certificates != nil:
		s.Mistake(s.At("url"), "url: certificates are set, but only rediss:// uses TLS")
	}
	if v := s.Value("secret_file"); v == nil || v.Text == "" {
		s.Warn(s.Own.Position, "[redis] has no secret_file, so anyone who can write to Redis can ban any client on every host")
	}
	return r
}

func readRedisTLS(s *reader.Section) *tls.Config {
	trust := &tls.Config{MinVersion: tls.VersionTLS12}
	reader.Key(s, "tls_server_name", &trust.ServerName, value.Name)
	reader.Key(s, "ca_file", &trust.RootCAs, reader.SecretFile(s.Loader, reader.Authorities))
	trust.Certificates = readCertificate(s, "cert_file", "key_file")
	return trust
}

// readCertificate returns nothing if neither key is set.
func readCertificate(s *reader.Section, certKey, keyKey string) []tls.Certificate {
	var cert, key string
	whole := reader.SecretFile(s.Loader, value.Text)
	reader.Key(s, certKey, &cert, whole)
	reader.Key(s, keyKey, &key, whole)
	if cert+key == "" {
		return nil
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		s.Mistake(s.At(certKey), certKey+" and "+keyKey+" must name a PEM certificate and its key: "+err.Error())
	}
	return []tls.Certificate{pair}
}

// parseRedisURL drops the libraries' errors, which quote the password.
func parseRedisURL(text string) (redisconn.Settings, error) {
	wrong := errors.New("write redis://host:port/db with any user:password@ before the host, rediss:// for TLS, or unix:///path; " +
		"only addr=host:port and master_name=NAME may follow a ?, and a password with special characters belongs in password_file")
	u, err := url.Parse(text)
	if err != nil || u.Fragment != "" || u.Opaque != "" || strings.ContainsAny(u.Host+u.Path, ", @") {
		return redisconn.Settings{}, wrong
	}
	query, err := url.ParseQuery(u.RawQuery)
	others, master := query["addr"], query.Get("master_name")
	query.Del("addr")
	query.Del("master_name")
	u.RawQuery = ""
	first, firstErr := redis.ParseURL(u.String())
	if err != nil || firstErr != nil || len(query) > 0 {
		return redisconn.Settings{}, wrong
	}
	r := redisconn.Settings{Servers: redisconn.Servers{Mode: redisconn.Single, Addrs: first.Addr, MasterName: master, DB: first.DB}, Username: first.Username, Password: first.Password, TLS: first.TLSConfig}
	for _, addr := range others {
		if _, _, err := net.SplitHostPort(addr); err != nil {
			return redisconn.Settings{}, wrong
		}
		r.Addrs = r.Addrs + " " + addr
		r.Mode = redisconn.Cluster
	}
	if master != "" {
		r.Mode = redisconn.Sentinel
	}
	return r, nil
}

const minKeyLength = 16

func parseSigningKeys(content string) (keys []string, err error) {
	for line := range strings.Lines(content) {
		if key := strings.TrimSpace(line); len(key) >= minKeyLength {
			keys = append(keys, key)
		} else if key != "" {
			return nil, fmt.Errorf("a key is shorter than %d characters: make one with openssl rand -hex 32", minKeyLength)
		}
	}
	if len(keys) < 1 || len(keys) > 2 {
		return nil, errors.New("the file must hold one key, or two lines with one each: make one with openssl rand -hex 32")
	}
	return keys, nil
}
