"""Debian's kernel, with Yama as Ubuntu sets it: ptrace for users, and no filter for root."""
import json

import pytest

PROGRAMS = ["bystander.c", "interruptible.c", "region_server.c"]
FIRST_BOOT = """
ip link set lo up
mkdir -p /dev/pts
mount -t devpts devpts /dev/pts
echo 1 >/proc/sys/kernel/yama/ptrace_scope
mkdir /tmp/harm
cp /run/bin/bystander /tmp/harm/helper
chown 12345:12345 /tmp/harm/helper
chmod 6755 /tmp/harm/helper
keep setuid as_user sonde record -o user/1 -- bystander become_helper /tmp/harm/helper
keep calls as_user timeout 600 sonde record -o user/2 -- interruptible
keep children as_user sonde record -o user/3 -- bystander trace_children
keep sampled as_user sonde record -o user/4 -- sh -c 'bystander serve </dev/null'
keep stacks as_user sonde export --format folded -o - -i user/4
keep alone as_user timeout 300 interruptible
echo 0 >/proc/sys/kernel/yama/ptrace_scope
printf '\\n\\n\\n\\n\\n' >input
keep counts sonde stat --json -o - -e faults --paused -- sh -c 'region_server <input >/dev/null'
keep sandbox sonde record -o root/1 -- bystander sandbox
cat /proc/self/limits >limits
keep limits-record sonde record -e cpu-clock -o root/2 -- cat /proc/self/limits
keep limits-stat sonde stat -e faults --paused -- cat /proc/self/limits
rm -r /tmp/harm user/.cache root
"""


def test_a_setuid_program_gains_its_privileges(guest):
    result = guest.result("setuid")
    assert "by ptrace" in result.stderr and "detached from helper" in result.stderr
    assert result.stdout == "> user 12345, group 12345, late, hello\n"


def test_no_call_is_cut_short(guest):
    lines = guest.result("alone").stdout.splitlines()
    assert guest.result("calls").stdout.splitlines() == lines
    assert len(lines) == 18 and all(line.endswith(": 0 wrong") for line in lines), lines


def test_a_program_traces_its_children(guest):
    assert guest.result("children").stdout == "> asking to be traced: 0\n> attaching: 0\n"


def test_the_tracer_reads_a_program_that_is_not_its_descendant(guest):
    assert "truncated" not in guest.result("sampled").stderr
    assert "main;serve" in guest.result("stacks").stdout


def test_root_counts_regions_without_a_filter(guest):
    [region] = json.loads(guest.result("counts").stdout)["regions"]
    assert (region["calls"], region["events"][0]["min"]) == (5, 10)
    assert "seccomp mode 0" in guest.result("sandbox").stdout


@pytest.mark.parametrize("command", ["record", "stat"])
def test_the_program_keeps_its_limits(guest, command):
    """Before Linux 5.11, libbpf lifts the limit on locked memory for its own programs."""
    assert guest.result(f"limits-{command}").stdout == (guest / "limits").read_text()
