"""Processes that see other files and other pids than Sonde does."""
import os
import platform
import re
import shutil

import pytest

from naming import (assert_agrees_with_llvm, by_perf, by_sonde, frames, notes, status_of,
                    until_taken)
from support import build, need, run, samples_by

UNSHARE = ("unshare", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc")


@pytest.fixture(autouse=True)
def need_namespaces():
    need("unshare", "mount")
    if run(*UNSHARE, "true", status=None).returncode:
        pytest.skip("this user may not make namespaces")


def contained(script, until=None):
    """In the container, app/ is a file system of its own, filled from image/."""
    os.makedirs("app", exist_ok=True)
    gate = until_taken(until) if until else "true"
    return "sh", "-c", f'{gate} | "$@"', "sh", *UNSHARE, "sh", "-ec", \
        f"mount -t tmpfs none app; cp -r image/. app; {script}"


def image(*flags, host_flags=()):
    """The host has another program at the same path."""
    os.mkdir("image")
    os.mkdir("app")
    build("names_calls.c", "-DHOT=impostor", *flags, *host_flags, output="app/server")
    return build("names_calls.c", *flags, output="image/server")


@pytest.mark.parametrize("flag", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_container_that_has_gone(flag):
    program = image(flag)
    by_sonde(*contained("app/server wait", until="[.]server "))
    assert_agrees_with_llvm(frames(), "server", program)
    assert "impostor" not in samples_by("symbol")


def test_debug_file_inside_the_container():
    program = image()
    reference = shutil.copy(program, "reference")
    run("objcopy", "--only-keep-debug", program, "image/server.dbg")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=image/server.dbg", program)
    by_sonde(*contained("app/server wait", until="server.dbg"), timeout=30)
    assert_agrees_with_llvm(frames(), "server", reference)


@pytest.mark.parametrize("options", [("-N", "--no-buildid-mmap"), ("-N", "--buildid-mmap"),
                                     ("-N", "--no-buildid-mmap", "-z")])
def test_perf_recording_of_a_container(options):
    """Once the container has gone, perf takes a build-id from the host's file at that path."""
    program = image(host_flags=["-static"])
    by_perf(*contained("app/server"), options=options)
    assert "impostor" not in samples_by("symbol")
    assert "server lacks names" in notes()

    os.makedirs(f"root{os.getcwd()}/app")
    shutil.copy(program, f"root{os.getcwd()}/app")
    assert_agrees_with_llvm(frames("perf.data", "--symfs", "root"), "server", program, by_perf)
    if "--buildid-mmap" not in options:
        assert "no build-id" in status_of("server", "perf.data", "--symfs", "root")["problem"]


def test_look_alike_on_the_host_is_not_used_quietly():
    image()
    by_perf(*contained("app/server"))
    assert re.search("server (lacks names|.*mapped another file).*to fix: .*--symfs", notes())


def jit_image():
    if platform.machine() != "x86_64":
        pytest.skip("the test's JIT writes x86-64 code")
    os.mkdir("image")
    build("names_jit.c", output="image/jit")


OWN_TMP = "cd app; mount -t tmpfs none /tmp; "


@pytest.mark.parametrize("script,until", [(OWN_TMP + "./jit map first wait", " /tmp$"),
                                          ("cd app; ./jit dump first wait", "dump$")])
def test_jit_in_a_container_that_has_gone(script, until):
    jit_image()
    by_sonde(*contained(script, until))
    assert samples_by("symbol")["first"]


def test_perf_recording_of_a_jit_whose_container_lives():
    jit_image()
    os.mkfifo("go_on")
    os.mkfifo("has_run")
    with open(os.open("go_on", os.O_RDWR), "wb", 0) as go_on, \
            open(os.open("has_run", os.O_RDWR), "rb", 0):
        try:
            container = contained(OWN_TMP + "./jit map first wait")[4:]
            by_perf("sh", "-c", '"$@" <go_on >has_run 2>&1 & read line <has_run', "sh", *container)
            assert samples_by("symbol")["first"]
        finally:
            go_on.write(b"\n")
