"""The software device at 10.9.0.2, run by an ordinary user, meets the kernel's rdma_rxe."""
import re

import pytest

from support import fixture

PROGRAMS = ["cm_tour.c -lrdmacm -libverbs", "verbs_patience.c -shared -fPIC"]
FIRST_BOOT = """
rxe_up
kernel() { LD_PRELOAD=/run/bin/verbs_patience timeout 300 "$@"; }
soft() {
    HOME=$PWD/user ip netns exec peer setpriv --reuid 65534 --regid 65534 --clear-groups \\
        timeout 300 sonde verbs --soft --addr 10.9.0.2 --patience $patience -- "$@"
}
kernel_has_cm() { rdma resource show cm_id | grep -q LISTEN; }
soft_has_cm() { ip netns exec peer grep -q 'sonde-cm/.*/7174/' /proc/net/unix; }
kernel_has_tcp() { grep -q ':4853 0*:0000 0A' /proc/net/tcp /proc/net/tcp6; }
soft_has_tcp() { ip netns exec peer grep -q ':4853 0*:0000 0A' /proc/net/tcp /proc/net/tcp6; }

# A server whose client has failed would wait until its time is up.
wait_for_server() { [ "$(cat $1.status)" = 0 ] || { cat $1.stderr; rxe_down; exit 1; }; wait $!; }

# meet SERVER CLIENT SERVER_ADDRESS
meet() {
    keep rping-$1-server $1 rping -s -a $3 -C 3 -S 5000 -V &
    await $1_has_cm
    keep rping-$2-client $2 rping -c -a $3 -C 3 -S 5000 -V -v
    wait_for_server rping-$2-client
    keep pingpong-$1-server $1 ibv_rc_pingpong -g 1 -n 20 -s 9000 -c -e &
    await $1_has_tcp
    keep pingpong-$2-client $2 ibv_rc_pingpong -g 1 -n 20 -s 9000 -c -e $3
    wait_for_server pingpong-$2-client
}
patience=60s
meet kernel soft 10.9.0.1
meet soft kernel 10.9.0.2
patience=1s
keep refused-by-kernel soft rping -c -a 10.9.0.1 -C 1
cp -r /sys/class/infiniband/rxe0/ports/1/hw_counters counters
keep tour timeout 300 cm_tour 10.9.0.1
keep port-held as_user sonde verbs --soft -- ibv_devinfo
rxe_down
"""
SIDES = pytest.mark.parametrize("server, client", [("kernel", "soft"), ("soft", "kernel")])


@SIDES
def test_rping(guest, server, client):
    guest.result(f"rping-{server}-server")
    result = guest.result(f"rping-{client}-client")
    assert re.findall(r"rdma-ping-(\d+): ", result.stdout) == ["0", "1", "2"]
    assert "mismatch" not in result.stderr


@SIDES
def test_rc_pingpong(guest, server, client):
    for name in f"pingpong-{server}-server", f"pingpong-{client}-client":
        output = guest.result(name).stdout
        assert "::ffff:10.9.0.1" in output and "::ffff:10.9.0.2" in output
        assert "360000 bytes in" in output and "invalid data" not in output


def test_the_packets_crossed_the_link(guest):
    """Each of the 40 messages from Sonde is 9 packets. The kernel counts those with a good ICRC."""
    assert int((guest / "counters/rcvd_pkts").read_text()) >= 360


def test_the_kernel_refuses_a_port_with_no_listener(guest):
    result = guest.result("refused-by-kernel", status=255)
    assert "RDMA_CM_EVENT_REJECTED, error 8" in result.stderr


def test_the_expected_tour_is_what_the_kernel_does(guest):
    assert guest.result("tour").stdout == fixture("cm_tour.txt").read_text()


def test_says_that_rdma_rxe_holds_the_port(guest):
    result = guest.result("port-held", status=None)
    assert result.returncode and "rdma_rxe is loaded" in result.stderr
