"""Waits that the program times itself, as root samples them and as a user reads them in /proc."""
import pytest

from results import COMMANDS, stacks

PROGRAMS = ["known_waits.c"]
ICOUNT_BOOT = COMMANDS + """
restrict 0 2
keep root sonde record --off-cpu -e cpu-clock -F 100 -o root/waits -- known_waits
keep root_stacks $folded root/waits --off-cpu
keep user as_user sonde record --off-cpu -e cpu-clock -F 100 -o user/waits -- known_waits
keep user_stacks as_user $folded user/waits --off-cpu
rm -r root user
"""


@pytest.mark.parametrize("user", ["root", "user"])
@pytest.mark.parametrize("function", ["in_naps", "in_lock", "in_read"])
def test_each_wait_gets_its_share(guest, user, function):
    truth = dict(map(str.split, guest.result(user).stdout.splitlines()))
    found = stacks(guest, f"{user}_stacks")

    def weight(name):
        return sum(value for stack, value in found.items() if name in stack and "main" in stack)

    assert weight(function) / weight("in_sleep") == pytest.approx(
        float(truth[function]) / float(truth["in_sleep"]), rel=0.2)
