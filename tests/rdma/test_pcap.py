"""`sonde verbs --soft --pcap`, judged by Wireshark's decoder and zlib's CRC."""
import collections
import os
import signal
import struct
from pathlib import Path
from socket import inet_ntoa

import pytest

from roce_packets import icrc
from soft_peers import PATIENT, free_port, peers_fixture, wait_until  # noqa: F401
from support import SONDE, need, run, sonde

FILE_HEADER, RECORD_HEADER, ETHERNET, PAGE = 24, 16, 14, 4096
FIELDS = {"source": "ip.src", "checksum": "ip.checksum.status", "opcode": "infiniband.bth.opcode",
          "psn": "infiniband.bth.psn", "length": "infiniband.reth.dmalen",
          "attribute": "infiniband.mad.attributeid", "port": "infiniband.cm.req.serviceid.dport",
          "malformed": "_ws.malformed"}
Packet = collections.namedtuple("Packet", FIELDS)


def decoded(path):
    """Without Wireshark's guesses at what the program's own payload is."""
    need("tshark")
    output = run("tshark", "-n", "-r", path, "-o", "ip.check_checksum:TRUE", "-T", "fields",
                 "--disable-protocol", "rpcordma",
                 *(f"-e{field}" for field in FIELDS.values())).stdout
    return [Packet(*line.split("\t")) for line in output.splitlines()]


def ip_packets(path):
    data, at, packets = Path(path).read_bytes(), FILE_HEADER, []
    while at < len(data):
        start = at + RECORD_HEADER
        at = start + struct.unpack_from("I", data, at + 8)[0]
        packets.append(data[start + ETHERNET:at])
    assert at == len(data)
    return packets


def has_good_icrc(packet):
    identification, flags, source, destination, port = struct.unpack_from(">4xHH4x4s4sH", packet)
    expected = icrc(packet[28:], (inet_ntoa(source), port), inet_ntoa(destination))
    return (identification, flags, packet[-4:]) == (0, 0x4000, expected)


def rping(peers, server_file, client_file, *flags):
    port = free_port()
    shared = "-a", "127.0.0.1", "-p", port, "-S", 10001, *flags
    server = peers.start("rping", "-s", *shared, flags=("--pcap", server_file, *PATIENT))
    server.await_listening(port)
    client = peers.start("rping", "-c", *shared, flags=("--pcap", client_file, *PATIENT))
    return server, client, port


def test_wireshark_decodes_a_connection_that_both_ends_wrote(peers):
    Path("both.pcap").write_text("left from before" * 1000)
    server, client, port = rping(peers, "both.pcap", "both.pcap", "-C", 2)
    client.finish(), server.finish()
    packets = decoded("both.pcap")
    assert all(packet.checksum == "1" and not packet.malformed for packet in packets)
    assert int(packets[0].port, 0) == port
    messages = dict.fromkeys(int(packet.attribute, 0) for packet in packets if packet.attribute)
    request, wait, reply, ready, disconnect = 0x10, 0x11, 0x13, 0x14, 0x15
    assert [each for each in messages if each != wait][:4] == [request, reply, ready, disconnect]
    # Told apart by PSN, since a slow machine makes the device send some again.
    opcodes = collections.Counter(
        int(opcode) for opcode, _, _ in {(each.opcode, each.psn, each.source) for each in packets})
    assert opcodes[0x04] == 8, "sends"
    assert [opcodes[part] for part in (0x06, 0x07, 0x08)] == [2, 2, 2], "writes"
    assert all(opcodes[part] >= 2 for part in (0x0c, 0x0d, 0x0e, 0x0f)), "reads"
    assert "10001" in {packet.length for packet in packets}

    raw = ip_packets("both.pcap")
    assert len(raw) == len(packets) and all(map(has_good_icrc, raw))
    datagrams = [packet for packet in raw if packet[28] == 0x64]
    assert len(set(datagrams)) == len(datagrams), "none is written by both ends"


def test_each_ends_own_file_has_both_directions(peers):
    server, client, _ = rping(peers, "server.pcap", "client.pcap", "-C", 2)
    client.finish(), server.finish()
    requests = [{packet for packet in ip_packets(path) if packet[28] <= 0x0c}
                for path in ("server.pcap", "client.pcap")]
    assert requests[0] == requests[1] and len({packet[12:16] for packet in requests[0]}) == 2


def test_killed_programs_leave_a_whole_file(peers):
    server, client, _ = rping(peers, "both.pcap", "both.pcap")
    wait_until(lambda: os.path.getsize("both.pcap") > 200000)
    server.signal(signal.SIGSTOP)
    for peer in client, server:
        peer.signal(signal.SIGKILL)
        peer.finish(status=None)
    packets = ip_packets("both.pcap")
    assert len(packets) > 50 and all(map(has_good_icrc, packets))


def test_a_record_that_a_kill_tore_is_removed(peers):
    server, client, _ = rping(peers, "whole.pcap", "other.pcap", "-C", 2)
    client.finish(), server.finish()
    whole, packets = Path("whole.pcap").read_bytes(), ip_packets("whole.pcap")
    Path("torn").write_bytes(b"".join(whole[FILE_HEADER:end] for end in (2 * PAGE, None, 99)))
    sonde("verbs", "--soft", "--pcap", "fixed.pcap", "--", "sh", "-c", "cat torn >>fixed.pcap")
    fixed = ip_packets("fixed.pcap")
    before = len(fixed) - len(packets)
    assert before > 3 and fixed == packets[:before] + packets


@pytest.mark.parametrize("path, message", [
    ("absent/a.pcap", "No such file"), (".", "Is a directory"), ("pipe", "needs a regular file")])
def test_a_file_that_cannot_be_written_stops_the_run(path, message):
    os.mkfifo("pipe")
    result = sonde("verbs", "--soft", "--pcap", path, "--", "touch", "ran", status=None)
    assert result.returncode and message in result.stderr and not os.path.exists("ran")


def test_a_full_disk_ends_the_capture_and_not_the_program(peers):
    peers.isolate()
    os.mkdir("small")
    port = free_port()
    command = f"ibv_rc_pingpong -g 0 -n 20 -p {port}"
    peers.start(*command.split(), flags=PATIENT).await_listening(port)
    output = peers.start_plain(
        "unshare", "--mount", "sh", "-ec",
        f"""mount -t tmpfs -o size=64k none small
            "$0" verbs --soft {" ".join(PATIENT)} --pcap small/a.pcap -- {command} 127.0.0.1
            cp small/a.pcap .""", SONDE).finish()
    assert output.count("the capture ends here: No space left") == 1 and "20 iters" in output
    packets = ip_packets("a.pcap")
    assert packets and all(map(has_good_icrc, packets))
