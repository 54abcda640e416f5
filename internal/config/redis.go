package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/cluster/redisconn"
)

func readRedis(s *section) *redisconn.Settings {
	if s.own == nil {
		return nil
	}
	r := &redisconn.Settings{}
	read(s, "url", r, parseRedisURL)
	r.Prefix = "edgeban"
	read(s, "prefix", &r.Prefix, func(text string) (string, error) { return parseName(strings.TrimSuffix(text, ":")) })
	read(s, "mode", &r.Mode, oneOf(redisconn.Single, redisconn.Sentinel, redisconn.Cluster))
	read(s, "password_file", &r.Password, secretFile(s.loader, parsePassword))
	read(s, "sentinel_username", &r.SentinelUsername, parseName)
	read(s, "sentinel_password_file", &r.SentinelPassword, secretFile(s.loader, parsePassword))
	read(s, "secret_file", &r.Keys, secretFile(s.loader, parseSigningKeys))
	trust := readRedisTLS(s)
	s.refuseUnknown()

	switch {
	case s.value("url") == nil:
		s.mistake(s.own.Position, "[redis] needs a url, such as redis://10.0.0.5:6379")
	case r.Addrs == "":
	case (r.Mode == redisconn.Sentinel) != (r.MasterName != ""):
		s.mistake(s.at("mode"), "mode = sentinel and ?master_name=NAME in the url go together")
	case r.Mode == redisconn.Single && strings.Contains(r.Addrs, " "):
		s.mistake(s.at("mode"), "mode = single takes one address: drop addr from the url")
	case r.Mode == redisconn.Cluster && r.DB != 0:
		s.mistake(s.at("url"), "url: Redis Cluster has only database 0; use prefix to share it")
	case r.TLS != nil:
		r.TLS = trust
	case trust.RootCAs != nil || trust.Certificates != nil:
		s.mistake(s.at("url"), "url: certificates are set, but only rediss:// uses TLS")
	}
	if v := s.value("secret_file"); v == nil || v.Text == "" {
		s.warn(s.own.Position, "[redis] has no secret_file, so anyone who can write to Redis can ban any client on every host")
	}
	return r
}

func readRedisTLS(s *section) *tls.Config {
	trust := &tls.Config{MinVersion: tls.VersionTLS12}
	read(s, "tls_server_name", &trust.ServerName, parseName)
	read(s, "ca_file", &trust.RootCAs, secretFile(s.loader, parseAuthorities))
	trust.Certificates = readCertificate(s, "cert_file", "key_file")
	return trust
}

func parseAuthorities(content string) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(content)) {
		return nil, errors.New("the file holds no PEM certificate")
	}
	return pool, nil
}

// readCertificate returns nothing if neither key is set.
func readCertificate(s *section, certKey, keyKey string) []tls.Certificate {
	var cert, key string
	whole := secretFile(s.loader, parseText)
	read(s, certKey, &cert, whole)
	read(s, keyKey, &key, whole)
	if cert+key == "" {
		return nil
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		s.mistake(s.at(certKey), certKey+" and "+keyKey+" must name a PEM certificate and its key: "+err.Error())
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
