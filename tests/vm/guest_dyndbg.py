"""dyndbg on rdma_rxe and mlx5_ib, judged by the control file and the kernel's log."""
import json
import re

FIRST_BOOT = r"""
control=/proc/dynamic_debug/control
sites() { grep -E '\[(rdma_rxe|mlx5_ib)\]' $control; }
some_on() { sites | grep -q 'rxe_resp.c.* =p'; }
none_on() { ! some_on; }
rxe_up
modprobe mlx5_ib
echo 'file rxe_qp.c +mf; file rxe_net.c +pl' >$control
sites >before
keep list as_user sonde dyndbg list rdma_rxe mlx5_ib --json
keep as-user as_user sonde dyndbg on rdma_rxe
keep dry sonde dyndbg on rdma_rxe --dry-run
sites >after-dry
keep dump sonde dyndbg on 'mlx5_0:dump_cqe:275:(pid 0): dump error cqe'

dmesg -C
keep command sonde dyndbg on rdma_rxe -- sh -c "grep -F '[rdma_rxe]' $control >during
    ibv_rc_pingpong -d rxe0 -g 1 -n 1 & until ibv_rc_pingpong -d rxe0 -g 1 -n 1 10.9.0.1
    do sleep 0.2; done; wait; exit 7"
dmesg >log
sites >after-command
keep timed sonde dyndbg off rdma_rxe --for 100ms
sites >after-timed
for signal in TERM KILL; do
    sonde dyndbg on rxe_resp.c --for 1h &
    await some_on
    kill -$signal $!
    wait $! || true
    [ $signal = TERM ] || await none_on
    sites >after-$signal
done

keep pasted sonde dyndbg on \
    'infiniband mlx5_0: mlx5_poll_one:530:(pid 0): syndrome 0x5, vendor syndrome 0xf9'
sites >after-pasted
keep off sonde dyndbg off mlx5_poll_one
sites >after-off
echo 'module rdma_rxe =_' >$control
modprobe -r mlx5_ib
rxe_down
"""


def flags(guest, name):
    """By (file:line, function, format)."""
    rows = re.findall(r'(?m)^(\S+) \[\w+\](\S+) =(\S+) (".*)', (guest / name).read_text())
    assert rows
    return {(place, function, text): letters for place, function, letters, text in rows}


def test_any_user_lists_the_kernels_sites(guest):
    sites = json.loads(guest.result("list").stdout)["sites"]
    assert {(f"{site['file']}:{site['line']}", site["flags"]) for site in sites} == {
        (place, letters) for (place, _, _), letters in flags(guest, "before").items()}
    assert "sudo" in guest.result("as-user", status=1).stderr


def test_messages_are_printed_while_the_command_runs(guest):
    guest.result("command", status=7)
    assert all("p" in letters for letters in flags(guest, "during").values())
    assert "qp#" in (guest / "log").read_text()


def test_each_sites_earlier_flags_come_back(guest):
    before = flags(guest, "before")
    assert {"_", "mf", "pl"} <= set(before.values())
    guest.result("timed")
    for ending in "dry", "command", "timed", "TERM", "KILL", "off":
        assert flags(guest, f"after-{ending}") == before, ending


def test_a_pasted_line_switches_only_its_site(guest):
    before, after = flags(guest, "before"), flags(guest, "after-pasted")
    [(_, function, text)] = [site for site in before if before[site] != after[site]]
    assert function == "mlx5_poll_one" and "vendor syndrome" in text


def test_the_mlx5_dump_is_not_a_site(guest):
    assert "explain --follow --expect" in guest.result("dump", status=1).stderr
