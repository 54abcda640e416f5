"""Usage: flood.py CLIENT SITE [HEADER]...

Sends 400 requests at once, and prints the status of each answer. Under emulation,
a client that waited for each answer could stay below the rate limit.
"""

import contextlib
import re
import socket
import sys

client, site, *headers = sys.argv[1:]
request = "\r\n".join(["GET / HTTP/1.1", "Host: " + site, *headers, "", ""])
connection = socket.create_connection((site, 80), timeout=5, source_address=(client, 0))
connection.sendall(request.encode() * 400)
answers = b""
with contextlib.suppress(TimeoutError):
    while part := connection.recv(1 << 20):
        answers += part
print(*re.findall(r"HTTP/1.1 (\d+)", answers.decode()), sep="\n")
