"""What it costs to put a file into the cache, and what may go into another user's."""
import os
import re
from pathlib import Path

import pytest

from support import (NOBODY, SONDE, build, need, need_perf_events, need_plain_build, need_root,
                     record, run, samples_by, sonde, sonde_record)


def large_program(*flags):
    Path("ballast.s").write_text('.section .ballast\n.fill 96 << 20, 1, 7\n'
                                 '.section .note.GNU-stack, ""\n')
    return build("two_functions.c", "ballast.s", *flags)


def cost_of_recording(program):
    """Bytes written, and the peak of memory."""
    need("time")
    need_perf_events()
    if not Path("/proc/self/io").exists():
        pytest.skip("this kernel does not count what a process writes")
    result = run("sh", "-c", 'env time -o peak -f %M "$@"; cat /proc/$$/io', "sh", SONDE, "record",
                 "-e", "cpu-clock", "--", program)
    return int(re.search(r"wchar: (\d+)", result.stdout)[1]), int(Path("peak").read_text()) << 10


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_large_binary_is_not_held_in_memory(build_id):
    need_plain_build("freed memory is held back")
    program = large_program(f"-Wl,--build-id={build_id}")
    assert cost_of_recording(program)[1] < program.stat().st_size


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_large_binary_is_copied_once(build_id):
    program = large_program(f"-Wl,--build-id={build_id}")
    size = program.stat().st_size
    assert cost_of_recording(program)[0] < 1.5 * size
    if build_id != "none":
        assert cost_of_recording(program)[0] < size / 2
    program.unlink()
    assert samples_by("symbol")["heavy"]
    sonde("cache", "verify")


def users_home():
    need_root("to act as sudo does")
    Path("home").mkdir()
    os.chown("home", NOBODY, NOBODY)
    return Path("home").resolve()


def cached(home):
    return [path for path in home.rglob("*") if path.is_file() and not path.is_symlink()]


@pytest.mark.parametrize("variables", [{}, {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}])
@pytest.mark.parametrize("where", ["HOME", "XDG_CACHE_HOME"])
def test_another_users_cache_gets_only_what_they_can_read(where, variables):
    home = users_home()
    Path("closed").mkdir(0o700)
    hidden = [build("two_functions.c", f"-DSCALE=1.{number}", output=name)
              for number, name in enumerate(["closed/app", "owner-only", "group-only"])]
    os.chmod("owner-only", 0o700)
    os.chmod("group-only", 0o750)
    public = large_program()
    environment = {**os.environ, "XDG_CACHE_HOME": "", where: str(home), **variables}
    said = sonde_record("--", "sh", "-c", f"{'; '.join(map(str, hidden))}; {public}; sleep .5",
                        env=environment).stderr
    assert f"belongs to user {NOBODY}" in said
    Path("kallsyms").write_text(Path("/proc/kallsyms").read_text())
    for path in hidden[0], "kallsyms":
        sonde("cache", "add", path, env=environment, status=1)
    contents = [path.read_bytes() for path in cached(home)]
    assert public.read_bytes() in contents
    assert not [path for path in hidden if path.read_bytes() in contents]
    assert not list(home.rglob("kallsyms"))
    assert not [path for path in home.rglob(".path") if "closed" in os.readlink(path)]
    assert {path.lstat().st_uid for path in home.rglob("*")} == {NOBODY}


def test_a_link_in_another_users_cache_does_not_lead_root():
    home = users_home()
    Path("roots").mkdir()
    (home / ".cache").symlink_to(Path("roots").resolve())
    record("--", build("two_functions.c"),
           env={**os.environ, "XDG_CACHE_HOME": "", "HOME": str(home)})
    assert not os.listdir("roots")
