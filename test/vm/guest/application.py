"""The application behind the proxy. It answers with the SHA-256 of the body that it got."""

import hashlib
import http.server


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(hashlib.sha256(body).hexdigest().encode())

    do_POST = do_GET


http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
