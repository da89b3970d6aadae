"""
A guest_*.py file has shell scripts for the guest in FIRST_BOOT and, if it likes, SECOND_BOOT, and
may list test programs in PROGRAMS, each with any flags ("a.c -libverbs"). All files
share the two boots. Their tests then run on the host, and take the fixture `guest` to read what
the scripts left.
A function `prepare(guest)` may put more files into the scripts' folder beforehand.
"""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from boot import HERE, boot, make_initramfs
from stock_kernel import stock_kernel
from support import BUILD, SONDE, build, need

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


@pytest.fixture(scope="session")
def guests(request, tmp_path_factory):
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    need("qemu-system-x86_64", "busybox", "cpio", "depmod", "apt-get")
    if os.uname().machine != "x86_64":
        pytest.skip("the guest runs the host's programs, and is an x86-64 machine")
    kernel = stock_kernel()
    initramfs = make_initramfs(kernel, tmp_path_factory.mktemp("boot"))
    exchange = tmp_path_factory.mktemp("exchange")
    (exchange / "bin").mkdir()
    for program in SONDE, *BUILD.glob("libsonde-*.so"), HERE / "await-recorder":
        shutil.copy(program, exchange / "bin")
    guests = {item.module: Guest(exchange / item.module.__name__, kernel)
              for item in request.session.items if "guest" in item.fixturenames}
    for source in {source for file in guests for source in getattr(file, "PROGRAMS", [])}:
        name, *flags = source.split()
        build(name, *flags, output=exchange / "bin" / Path(name).stem)
    for file, guest in guests.items():
        guest.folder.mkdir()
        try:
            getattr(file, "prepare", lambda guest: None)(guest)
        except AssertionError as error:
            guest.failure = str(error)
    for which in BOOTS:
        due = [file for file in guests if hasattr(file, which) and not guests[file].failure]
        for file in due:
            (guests[file] / "script").write_text(getattr(file, which))
        console = boot(kernel, initramfs, exchange) if due else ""
        for file in due:
            guests[file].finish_script(console)
    return guests


@pytest.fixture
def guest(request, guests):
    guest = guests[request.module]
    if guest.failure:
        pytest.fail(f"the guest's script failed:\n{guest.failure}", pytrace=False)
    return guest
