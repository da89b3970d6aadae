"""The perf that Sonde is compared with: Debian sid's, unpacked, or else the one that PERF names."""
import functools
import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SYSROOT = ROOT / "build" / "bench" / "perf"
PACKAGES = ("linux-perf", "binutils", "libtraceevent1-plugin")
HELPERS = ("addr2line", "objdump")


def fetch() -> None:
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    subprocess.run([ROOT / "scripts" / "make-sysroot", "--suite", "sid", architecture, SYSROOT,
                    *PACKAGES], check=True)


def loader() -> Path:
    """sid's programs need its C library, and that needs its own loader."""
    return next(SYSROOT.glob("usr/lib/*-linux-*/ld-linux*.so.*"))


def under_loader(program: str) -> list[str]:
    # perf puts the folder of its argv[0] first in PATH, where the helpers would lack their loader.
    return [str(loader()), "--library-path", str(loader().parent), "--argv0", program,
            str(SYSROOT / "usr" / "bin" / program)]


def wrap_helpers() -> Path:
    folder = SYSROOT / "helpers"
    folder.mkdir(exist_ok=True)
    for helper in HELPERS:
        (folder / helper).write_text(f'#!/bin/sh\nexec {shlex.join(under_loader(helper))} "$@"\n')
        (folder / helper).chmod(0o755)
    return folder


@functools.cache
def command_and_variables() -> tuple[list[str], dict[str, str]]:
    """No variable names sid's libraries, since the program that perf records inherits them."""
    if os.environ.get("PERF"):
        return [os.environ["PERF"]], {}
    fetch()
    return under_loader("perf"), {
        "PATH": f"{wrap_helpers()}:{os.environ['PATH']}",
        "PERF_EXEC_PATH": str(SYSROOT / "usr" / "lib" / "perf-core"),
        "TRACEEVENT_PLUGIN_DIR": str(loader().parent / "traceevent" / "plugins"),
    }
