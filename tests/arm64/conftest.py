"""
The arm64 guest, whose tests are written as those of tests/vm are. A guest_*.py file has a shell
script in BOOT, in ICOUNT_BOOT, or in both, and may have PROGRAMS and `prepare(guest)`. All files
share the two boots. In the second, time and the PMU count instructions exactly.
The tests of long_*.py files are left out of CI.
"""
import functools
import os

import pytest

from machine import CROSS_BUILD, Machine
from support import need
from vm.conftest import guest, run_guests  # noqa: F401

# With sleep=off, the guest's clock skips the time in which it would be idle.
BOOTS = {"BOOT": [], "ICOUNT_BOOT": ["-icount", "shift=0,sleep=off"]}


@pytest.fixture(scope="session")
def guests(request, tmp_path_factory):
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    need("qemu-system-aarch64", "busybox", "cpio", "depmod", "apt-get")
    machine = Machine(tmp_path_factory.mktemp("boot"))
    boots = {name: functools.partial(machine.boot, options) for name, options in BOOTS.items()}
    return run_guests(request, tmp_path_factory.mktemp("exchange"), machine.kernel, boots,
                      CROSS_BUILD / "sonde", "aarch64-linux-gnu-")
