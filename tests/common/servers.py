"""Servers that tests start for Sonde to ask."""
import contextlib
import http.server
import socket
import subprocess
import sys
import threading
import time

import pytest

from support import need, run

SERVER = "http://127.0.0.1:8002"


@contextlib.contextmanager
def loopback_port(listens):
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        if listens:
            holder.listen()
        yield holder, f"http://127.0.0.1:{holder.getsockname()[1]}"


@contextlib.contextmanager
def web_server(answer):
    """`answer` gives the body for a path, or a status. Gives the URL."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = answer(self.path)
            with contextlib.suppress(ConnectionError):
                if isinstance(body, int):
                    return self.send_error(body)
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def debuginfod(folder, wanted_id, kinds=("debuginfo", "executable")):
    """The server cannot be bound to loopback, so it gets a network of its own. Gives its door."""
    need("debuginfod", "unshare", "nsenter", "ip")
    isolated = "unshare", "--map-root-user", "--net"
    if run(*isolated, "true", status=None).returncode:
        pytest.skip("this user may not make namespaces")
    script = f"ip link set lo up; echo; exec debuginfod -F -d :memory: -c 1 -p 8002 {folder}"
    with subprocess.Popen([*isolated, "sh", "-ec", script], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout.readline()
            enter = "nsenter", "--user", "--net", "--preserve-credentials", "--target", server.pid
            ask = "import sys, urllib.request as r; [r.urlopen(url) for url in sys.argv[1:]]"
            urls = [f"{SERVER}/buildid/{wanted_id}/{kind}" for kind in kinds]
            deadline = time.monotonic() + 60
            while run(*enter, sys.executable, "-c", ask, *urls, status=None).returncode:
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            yield enter
        finally:
            server.kill()
