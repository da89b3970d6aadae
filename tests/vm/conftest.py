"""
A guest_*.py file has shell scripts for the guest in FIRST_BOOT and, if it likes, SECOND_BOOT, and
may list test programs in PROGRAMS, each with any flags ("a.c -libverbs"). All files
share the two boots. Their tests then run on the host, and take the fixture `guest` to read what
the scripts left.
A function `prepare(guest)` may put more files into the scripts' folder beforehand.
"""
import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from boot import HERE, boot, make_initramfs
from stock_kernel import stock_kernel
from support import SONDE, build, need

BOOTS = "FIRST_BOOT", "SECOND_BOOT"


class Guest:
    def __init__(self, folder, kernel):
        self.folder = folder
        self.kernel = kernel
        self.failure = None

    def __truediv__(self, name):
        return self.folder / name

    def result(self, name, status=0):
        """What `keep NAME COMMAND` saved. Checks the exit status, unless `status` is None."""
        code, out, err = ((self / f"{name}.{part}").read_text(errors="backslashreplace")
                          for part in ("status", "stdout", "stderr"))
        assert status in (None, int(code)), (name, code, err)
        return subprocess.CompletedProcess(name, int(code), out, err)

    def finish_script(self, console):
        status, log = self / "script.status", self / "script.log"
        if not status.exists() or int(status.read_text()):
            self.failure = f"{log.read_text() if log.exists() else ''}\nconsole:\n{console}"
        status.unlink(missing_ok=True)
        (self / "script").unlink()


def compile_for_guest(line, folder, prefix):
    """`line` is a source and its flags. A last flag "-oNAME" names the program."""
    source, *flags = line.split()
    name = flags.pop()[2:] if flags and flags[-1].startswith("-o") else Path(source).stem
    build(source, *flags, compiler=prefix + ("g++" if source.endswith(".cpp") else "gcc"),
          output=folder / name)


def run_guests(request, exchange, kernel, boots, sonde, compiler_prefix=""):
    """`boots` has, by the name of a script, a function that boots and returns the console."""
    (exchange / "bin").mkdir()
    for program in sonde, *sonde.parent.glob("libsonde-*.so"), HERE / "await-recorder":
        shutil.copy(program, exchange / "bin")
    guests = {item.module: Guest(exchange / item.module.__name__, kernel)
              for item in request.session.items if "guest" in item.fixturenames}
    for line in {line for file in guests for line in getattr(file, "PROGRAMS", [])}:
        compile_for_guest(line, exchange / "bin", compiler_prefix)
    for file, guest in guests.items():
        guest.folder.mkdir()
        try:
            getattr(file, "prepare", lambda guest: None)(guest)
        except AssertionError as error:
            guest.failure = str(error)
    for which, start in boots.items():
        due = [file for file in guests if hasattr(file, which) and not guests[file].failure]
        for file in due:
            (guests[file] / "script").write_text(getattr(file, which))
        console = start(exchange) if due else ""
        for file in due:
            guests[file].finish_script(console)
    return guests


@pytest.fixture(scope="session")
def guests(request, tmp_path_factory):
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    need("qemu-system-x86_64", "busybox", "cpio", "depmod", "apt-get")
    if os.uname().machine != "x86_64":
        pytest.skip("the guest runs the host's programs, and is an x86-64 machine")
    kernel = stock_kernel()
    initramfs = make_initramfs(kernel, tmp_path_factory.mktemp("boot"))
    boots = dict.fromkeys(BOOTS, functools.partial(boot, kernel, initramfs))
    return run_guests(request, tmp_path_factory.mktemp("exchange"), kernel, boots, SONDE)


@pytest.fixture
def guest(request, guests):
    guest = guests[request.module]
    if guest.failure:
        pytest.fail(f"the guest's script failed:\n{guest.failure}", pytrace=False)
    return guest
