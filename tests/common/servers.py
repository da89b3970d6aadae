"""Servers that tests start for Sonde to ask."""
import contextlib
import socket
import subprocess
import sys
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
