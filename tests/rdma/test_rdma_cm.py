"""rdma_cm on the software device: connections, addresses, lost peers and the registry of ports."""
import contextlib
import os
import random
import re
import shutil
import signal
import socket
import sys
from pathlib import Path

import pytest

from soft_peers import PATIENCE, free_port, peers_fixture, proc_text, wait_until  # noqa: F401
from support import BUILD, NOBODY, as_ordinary_user, build, fixture, need_root

REGISTRY_V1 = fixture("cm-registry-v1.txt").read_text().split()
HOST, OTHER = "192.0.2.1", "192.0.2.2"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cm")
    return {name: build(f"{name}.c", "-lrdmacm", "-libverbs", output=folder / name)
            for name in ("cm_tour", "cm_peer")}


class Ends:
    def __init__(self, peers, program):
        self.peers, self.program, self.port = peers, program, free_port()

    def start(self, role, address="127.0.0.1", count=1, **options):
        return self.peers.start(self.program, role, address, self.port, count, **options)

    def listen(self, address="127.0.0.1", role="accept", **options):
        return self.start(role, address, **options).await_output("started")

    def connect(self, address="127.0.0.1", **options):
        return self.start("connect", address, **options).await_output("ESTABLISHED 0")


@pytest.fixture
def ends(peers, programs):
    return Ends(peers, Path(shutil.copy(programs["cm_peer"], ".")).resolve())


def registry():
    return Path("/proc/net/unix").read_text(errors="replace")


def events(output):
    return [name for name in re.findall(r"RDMA_CM_EVENT_(\w+ -?\d+)", output)
            if not name.startswith("TIMEWAIT")]


def test_calls_and_events_are_those_of_the_kernel(peers, programs):
    """`make test-vm` checks that the kernel prints the same file."""
    output = peers.start(programs["cm_tour"], "127.0.0.1").finish()
    assert output.startswith(fixture("cm_tour.txt").read_text())


@pytest.mark.parametrize("count, faults", [
    (2000, ()), (20, ("--fault", "drop=20%,duplicate=20%,reorder=20%"))])
def test_each_connection_is_made_and_ended_once(ends, count, faults):
    server = ends.listen(flags=faults)
    client = ends.start("cycle", count=count, flags=faults)
    for peer in client, server:
        peer.await_state(lambda: peer.output.count("DISCONNECTED") >= count)
    for peer, steps in (client, ["ADDR_RESOLVED", "ROUTE_RESOLVED"]), (server, ["CONNECT_REQUEST"]):
        assert sorted(events(peer.finish())) == sorted(
            f"{step} 0" for step in [*steps, "ESTABLISHED", "DISCONNECTED"] * count)
        assert ("dropped by --fault" in peer.output) == bool(faults)


@pytest.mark.parametrize("bound, asked", [
    ("0.0.0.0", "127.0.0.1"), ("0.0.0.0", "localhost"), ("0.0.0.0", "::1"), ("0.0.0.0", HOST),
    ("0.0.0.0", "0.0.0.0"), ("::", "127.0.0.1"), ("::", "::1"), ("::1", "::1"),
    ("127.0.0.7", "127.0.0.7"), (HOST, HOST), ("2001:db8::1", "2001:db8::1")])
def test_any_address_of_this_host_leads_to_the_listener(ends, bound, asked):
    ends.peers.isolate(HOST, "2001:db8::1")
    server = ends.listen(bound)
    ends.connect(asked)
    server.await_output("ESTABLISHED 0")


def test_two_addresses_keep_one_port_apart(ends):
    first, second = ends.listen("127.0.0.2"), ends.listen("127.0.0.3")
    ends.connect("127.0.0.3")
    ends.start("connect", "127.0.0.4").await_output("REJECTED 8")
    assert not events(first.finish()) and events(second.finish()).count("CONNECT_REQUEST 0") == 1


def test_devices_with_chosen_addresses_meet(ends):
    ends.peers.isolate(HOST, OTHER)
    ends.listen("0.0.0.0", flags=("--addr", HOST))
    ends.connect(HOST, flags=("--addr", OTHER))
    ends.connect(HOST)


@pytest.mark.parametrize("address, advice", [(OTHER, "give --addr"), ("2001:db8::2", "by IPv4")])
def test_says_why_another_host_is_out_of_reach(ends, address, advice):
    ends.peers.isolate()
    assert advice in ends.start("connect", address).await_output("ADDR_ERROR -101").finish()
    assert "Cannot assign requested address" in ends.start("accept", address).finish(status=1)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, "exit"])
@pytest.mark.parametrize("who", ["server", "client"])
def test_the_end_of_a_process_disconnects_its_peer(ends, who, how):
    both = {"server": ends.listen(), "client": ends.connect()}
    both["server"].await_output("ESTABLISHED")
    leaver = both.pop(who)
    if how != "exit":
        leaver.signal(how)
    leaver.finish(status=None)
    both.popitem()[1].await_output("DISCONNECTED 0")


def test_a_server_that_is_killed_before_it_answers_rejects(ends):
    server = ends.listen(role="ignore")
    client = ends.start("connect")
    server.await_output("CONNECT_REQUEST").signal(signal.SIGKILL)
    client.await_output("REJECTED 28")


def test_a_stopped_server_keeps_its_port_and_answers_later(ends):
    server = ends.listen()
    server.signal(signal.SIGSTOP)
    client = ends.start("connect").await_output("ROUTE_RESOLVED")
    assert "Address already in use" in ends.start("accept", "0.0.0.0").finish(status=1)
    server.signal(signal.SIGCONT)
    client.await_output("ESTABLISHED 0")


def test_a_killed_server_leaves_no_entry(ends):
    server = ends.listen()
    server.signal(signal.SIGKILL)
    server.finish(status=None)
    assert f"/106/{ends.port}/" not in registry()
    ends.listen()
    ends.connect()


def test_a_forked_child_neither_keeps_nor_ends_its_parents_port(ends):
    server = ends.listen(role="fork")
    ends.connect()
    parent = server.program
    child = int(proc_text(f"{parent}/task/{parent}/children"))
    wait_until(lambda: ") S " in proc_text(f"{child}/stat"))  # it has left fork
    server.signal(signal.SIGKILL)
    server.process.wait()
    ends.listen()
    ends.connect()
    assert ") S " in proc_text(f"{child}/stat")


def test_one_of_several_servers_gets_the_port(ends):
    servers = [ends.start("accept") for _ in range(6)]
    for server in servers:
        server.await_state(lambda: re.search("started|Address already in use", server.output))
    assert sum("started" in server.output for server in servers) == 1


def v1_names(port, device, user=os.geteuid(), nonce="1f"):
    return [name.format(user=user, port=port, device=device, nonce=nonce) for name in REGISTRY_V1]


@contextlib.contextmanager
def entries(names):
    with contextlib.ExitStack() as stack:
        for name in names:
            entry = stack.enter_context(socket.socket(socket.AF_UNIX))
            entry.bind("\0" + name)
            entry.listen()
        yield


@pytest.fixture
def mock_device(ends):
    with socket.socket(type=socket.SOCK_DGRAM) as device:
        device.bind((f"127.63.{ends.port >> 8}.{ends.port & 255}", 4791))
        device.settimeout(PATIENCE)
        yield device


def test_writes_version_1_of_the_registry(ends):
    ends.listen()
    table = registry()
    device, nonce = re.search(rf"/{ends.port}/[^/]+/./([\d.]+)/(\w+)", table).groups()
    assert all(f"@{name}\n" in table for name in v1_names(ends.port, device, nonce=nonce))


def test_reads_version_1_of_the_registry(ends, mock_device):
    with entries(v1_names(ends.port, mock_device.getsockname()[0])):
        client = ends.start("connect").await_output("ROUTE_RESOLVED")
        request = mock_device.recv(4096)[20:]
        assert request[16:18] == b"\0\x10"
        assert int.from_bytes(request[32:40], "big") == 0x1060000 + ends.port
    client.await_output("REJECTED 28")


def test_a_server_survives_damaged_messages(ends, mock_device):
    with entries(v1_names(ends.port, mock_device.getsockname()[0])):
        ends.start("connect")
        request = mock_device.recv(4096)
    server = ends.listen(role="ignore")
    device = re.search(rf"/{ends.port}/[^/]+/./([\d.]+)/", registry())[1], 4791
    headers, kind, sender = 20, 37, slice(44, 48)
    chance = random.Random(1)
    for batch in range(20):
        for _ in range(50):
            message = bytearray(request)
            message[kind] = chance.choice([0x10] * 8 + list(range(0x10, 0x1b)))
            message[sender] = chance.randrange(200).to_bytes(4, "big")
            for _ in range(chance.randrange(12)):
                message[chance.randrange(headers, len(message))] = chance.randrange(256)
            size = chance.choice([len(message)] * 8 + [chance.randrange(300), 4100])
            mock_device.sendto(message.ljust(size)[:size], device)
        # A request for another port is refused, which shows that the batch has been read.
        probe = bytearray(request)
        probe[sender], probe[58:60] = b"\1\1\1" + bytes([batch]), b"\0\1"
        mock_device.sendto(probe, device)
        while mock_device.recv(4096)[48:52] != probe[sender]:
            pass
    assert "CONNECT_REQUEST 0" in server.await_output("CONNECT_REQUEST").finish()


def test_ignores_damaged_entries_and_other_versions(ends):
    good = v1_names(ends.port, "127.63.0.1")[1]
    with entries([good.replace("/1/", "/2/", 1), good.replace("127.63.0.1", "127.63"),
                  good.replace("::ffff:127.0.0.1", "%n%s" * 12), good[:good.index("::")],
                  "x\n" + good, "x" + good, good.replace("/0/", "\xff\n/")]):
        ends.listen()
        ends.connect()


def test_an_entry_that_another_user_forged_counts_for_nothing(ends, mock_device):
    need_root("to run a process as another user")
    forge = ("import socket, sys; s = socket.socket(socket.AF_UNIX); s.bind('\\0' + sys.argv[1]);"
             "s.listen(); print('started', flush=True); input()")
    name = v1_names(ends.port, mock_device.getsockname()[0])[1]
    ends.peers.start_plain(sys.executable, "-c", forge, name, user=NOBODY).await_output("started")
    ends.start("connect").await_output("REJECTED 8")
    ends.listen()
    ends.connect()
    mock_device.setblocking(False)
    with pytest.raises(BlockingIOError):
        mock_device.recv(4096)


def test_each_user_has_ports_of_their_own(ends):
    need_root("to run a process as another user")
    shutil.copy(BUILD / "libsonde-verbs.so", ".")
    options, sonde = as_ordinary_user()
    theirs = ends.listen(sonde=sonde, **options)
    refused = ends.start("connect").await_output("REJECTED 8")
    assert f"port {ends.port} belongs to user {NOBODY}" in refused.finish()
    ends.listen()
    ends.connect()
    assert not events(theirs.finish())
