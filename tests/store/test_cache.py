"""The cache of sampled objects, and the doctor."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from perfdata_builder import build_id_of
from support import (SONDE, as_ordinary_user, build, fixture, need, need_perf_events,
                     paranoid_level, perf, record, run, samples_by, sonde, sonde_json, stacks)


def cached(key, role="elf"):
    return Path("cache/sonde/v1", key, role)


def keys():
    return [file["key"] for file in sonde_json("cache", "list")["files"]]


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_rebuilding_does_not_spoil_a_recording(flags):
    program = build("two_functions.c", *flags)
    record("--", program)
    before = samples_by("symbol,srcline")
    build("two_functions.c", "-Dheavy=renamed", "-O0", *flags)
    assert samples_by("symbol,srcline") == before and "heavy" in samples_by("symbol")
    assert str(program) in sonde("cache", "list").stdout
    sonde("cache", "prune", "--all")
    assert not {"heavy", "renamed"} & set(samples_by("symbol"))
    assert os.listdir("cache/sonde/v1") == []


def test_many_recorders_share_the_cache():
    need_perf_events()
    program = build("two_functions.c")
    recorders = [subprocess.Popen([SONDE, "record", "-q", "-e", "cpu-clock", "-m", "64",
                                   "-o", f"{n}.data", program]) for n in range(5)]
    assert [recorder.wait() for recorder in recorders] == [0] * 5
    assert cached(build_id_of(program)).read_bytes() == program.read_bytes()
    assert " 0 bad" in sonde("cache", "verify").stdout.splitlines()[0]
    assert not [path for path in Path("cache").rglob("[a-z]*.*") if path.is_file()]


def test_a_stripped_copy_does_not_replace_a_full_one():
    need("strip")
    program = build("two_functions.c")
    run("strip", program, "-o", "stripped")
    for name in "stripped", program, "stripped":
        sonde("cache", "add", name)
    assert cached(build_id_of(program)).read_bytes() == program.read_bytes()


def test_size_is_bounded_and_the_least_used_goes_first(monkeypatch):
    programs = [build("two_functions.c", f"-DSCALE={n}", output=f"app{n}") for n in range(1, 5)]
    monkeypatch.setenv("SONDE_CACHE_SIZE", str(int(programs[0].stat().st_size * 3.5)))
    for age, program in enumerate(programs):
        sonde("cache", "add", program)
        os.utime(cached(build_id_of(program)).parent, (age, 9 if age == 0 else age))
    assert set(keys()) == {build_id_of(programs[index]) for index in (0, 2, 3)}


@pytest.mark.parametrize("damage", ["cut", "flip", "swap"])
def test_verify_finds_and_prune_removes_a_bad_entry(damage):
    program = build("two_functions.c")
    sonde("cache", "add", program)
    entry, content = cached(build_id_of(program)), bytearray(program.read_bytes())
    content[len(content) // 3] ^= 1
    entry.write_bytes({"cut": content[:5000], "flip": content,
                       "swap": Path("/bin/sh").read_bytes()}[damage])
    assert str(entry) in sonde("cache", "verify", status=1).stdout
    sonde("cache", "prune")
    assert keys() == []


def test_bad_kernel_tables_are_reported_and_never_stored():
    table = Path(".debug/[kernel.kallsyms]", "ab" * 20, "kallsyms")
    table.parent.mkdir(parents=True)
    table.write_text("".join(f"{0:016x} T {name}\n" for name in ("_text", "main", "_etext")))
    before = table.stat()
    assert "kallsyms: its addresses are all zero" in sonde("cache", "verify", status=1).stdout
    assert "all zero" in sonde("cache", "add", table, status=1).stderr
    sonde("cache", "prune", "--all")
    assert keys() == [] and table.stat().st_mtime_ns == before.st_mtime_ns


def test_version_1_cache_is_read():
    shutil.copytree(fixture("cache-v1"), "cache/sonde/v1", symlinks=True)
    assert "1 files, 0 bad" in sonde("cache", "verify").stdout
    assert samples_by("symbol", fixture("recording-v1.data"), "--children")["outer"] == 0
    assert samples_by("symbol", fixture("recording-v1.data")) == {"sys_call": 3}


def test_version_2_recording_opens():
    """It has code ids, a cause of a cut stack that version 1 lacks, and how its program ended."""
    recording = fixture("recording-v2.data")
    sonde("cache", "add", fixture("recording-v2.elf"))
    assert set(stacks(recording)) == {("tiny", "[truncated]", "huge", "spin")}
    assert "larger than any stack dump" in sonde("report", "-i", recording).stdout
    assert sonde_json("info", "-i", recording)["end"]["how"] == "exit"


def test_doctor_agrees_with_perf_and_changes_nothing():
    checks = {check["name"]: check for check in sonde_json("doctor")["checks"]}
    assert os.listdir() == []
    assert all(bool(check["mend"]) != check["works"] for check in checks.values())
    text = sonde("doctor").stdout
    assert all(name in text and (check["mend"] or "") in text for name, check in checks.items())
    counted = perf("stat", "-e", "cycles:u", "true", status=None)
    assert checks["PMU"]["works"] == (counted.returncode == 0 and "<not sup" not in counted.stderr)
    assert checks["tracepoints"]["works"] == bool(sonde("list", "tracepoint").stdout)
    first_address = run("grep", "-m1", " T ", "/proc/kallsyms").stdout.split()[0]
    assert checks["kernel names"]["works"] == (int(first_address, 16) != 0)


def test_doctor_tells_an_ordinary_user_what_to_run():
    if paranoid_level() != 2:
        pytest.skip("needs kernel.perf_event_paranoid=2")
    options, program = as_ordinary_user()
    lines = run(program, "doctor", **options).stdout.splitlines()
    at = next(i for i, line in enumerate(lines) if "kernel samples" in line)
    assert lines[0].startswith("ok") and lines[at].startswith("no")
    assert "sudo sysctl kernel.perf_event_paranoid=1" in lines[at + 1]


@pytest.mark.parametrize("padding", [0, 6 << 20])
@pytest.mark.parametrize("change", ["cp second app", ": > app"])
def test_a_program_written_over_during_the_recording(change, padding):
    first = build("two_functions.c", output="first")
    second = build("two_functions.c", "-Dheavy=renamed", "-O0", output="second")
    os.truncate(first, first.stat().st_size + padding)
    # A large file is copied at its first sample, for which the second program leaves time.
    record("--", "sh", "-c", f"cp first app; ./app; ./second; ./second; ./second; {change}")
    first.unlink()
    second.unlink()
    assert samples_by("dso,symbol")["app", "heavy"] > 0
    assert ("app", "renamed") not in samples_by("dso,symbol")
    sonde("cache", "verify")


def test_a_good_recording_mends_an_entry_of_another_build():
    program = build("two_functions.c")
    sonde("cache", "add", program)
    cached(build_id_of(program)).write_bytes(Path("/bin/sh").read_bytes())
    record("--", program)
    assert cached(build_id_of(program)).read_bytes() == program.read_bytes()
