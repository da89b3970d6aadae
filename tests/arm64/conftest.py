"""
The arm64 guest, whose tests are written as those of tests/vm are. A guest_*.py file has a shell
script in BOOT, in ICOUNT_BOOT, or in both, and may have PROGRAMS and `prepare(guest)`. All files
share the two boots. In the second, time and the PMU count instructions exactly.
The tests of long_*.py files are left out of CI.
"""
import os
import shutil
from pathlib import Path

import pytest

from machine import CROSS_BUILD, Machine
from support import TESTS, build, need
from vm.conftest import Guest, guest  # noqa: F401

# With sleep=off, the guest's clock skips the time in which it would be idle.
BOOTS = {"BOOT": [], "ICOUNT_BOOT": ["-icount", "shift=0,sleep=off"]}


def cross_compile(line, folder):
    """`line` is a source and its flags. A last flag "-oNAME" names the program."""
    source, *flags = line.split()
    name = flags.pop()[2:] if flags and flags[-1].startswith("-o") else Path(source).stem
    compiler = "aarch64-linux-gnu-" + ("g++" if source.endswith(".cpp") else "gcc")
    build(source, *flags, compiler=compiler, output=folder / name)


@pytest.fixture(scope="session")
def guests(request, tmp_path_factory):
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    need("qemu-system-aarch64", "busybox", "cpio", "depmod", "apt-get")
    machine = Machine(tmp_path_factory.mktemp("boot"))
    exchange = tmp_path_factory.mktemp("exchange")
    (exchange / "bin").mkdir()
    for program in (CROSS_BUILD / "sonde", *CROSS_BUILD.glob("libsonde-*.so"),
                    TESTS / "vm/await-recorder"):
        shutil.copy(program, exchange / "bin")
    guests = {item.module: Guest(exchange / item.module.__name__, machine.kernel)
              for item in request.session.items if "guest" in item.fixturenames}
    for line in {line for file in guests for line in getattr(file, "PROGRAMS", [])}:
        cross_compile(line, exchange / "bin")
    for file, each in guests.items():
        each.folder.mkdir()
        try:
            getattr(file, "prepare", lambda _: None)(each)
        except AssertionError as error:
            each.failure = str(error)
    for which, options in BOOTS.items():
        due = [file for file in guests if hasattr(file, which) and not guests[file].failure]
        for file in due:
            (guests[file] / "script").write_text(getattr(file, which))
        console = machine.boot(exchange, *options) if due else ""
        for file in due:
            guests[file].finish_script(console)
    return guests
