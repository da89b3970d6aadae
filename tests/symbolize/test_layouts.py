"""However a program was linked, loaded or replaced, each frame gets its own name or none."""
import os
import shutil
from pathlib import Path

import pytest

from naming import (assert_agrees_with_llvm, build_id, by_perf, by_sonde, either_recorder, frames,
                    function_ranges, need_linker, notes, status_of, symbols, until_taken)
from perfdata_builder import CALLCHAIN, PLAIN, Recording
from support import build, need_root, samples_by, share, sonde

NO_BUILD_ID = "-Wl,--build-id=none"


@pytest.mark.parametrize("command", [
    "gcc -fPIE -pie",
    "gcc -fno-PIE -no-pie",
    "gcc -static",
    "gcc -static-pie",
    "gcc -fuse-ld=gold",
    "gcc -fuse-ld=lld",
    "gcc -fuse-ld=lld -no-pie -Wl,-z,max-page-size=65536",
    "gcc -fuse-ld=mold",
    "gcc -Wl,-z,noseparate-code -Wl,-Ttext-segment=0x7000000",
    "gcc -flto",
    "gcc -O0",
    "gcc " + NO_BUILD_ID,
    "gcc -Wl,--build-id=md5",
    "gcc -Wl,--build-id=0x" + "12" * 32,
    "clang -flto=thin -fuse-ld=lld",
])
def test_layout(command):
    compiler, *flags = command.split()
    need_linker(flags)
    program = build("names_calls.c", *flags, compiler=compiler)
    counts = frames(by_sonde(program))
    assert_agrees_with_llvm(counts, program)
    assert share(counts, lambda stack: stack[-1].symbol == "_start") > 0.8


@pytest.mark.parametrize("flags", ["-pie", "-no-pie -fuse-ld=lld", "-Wl,--build-id=md5"])
def test_layout_recorded_by_perf(flags):
    need_linker([flags])
    program = build("names_calls.c", *flags.split())
    assert_agrees_with_llvm(frames(by_perf(program)), program, recorder=by_perf)


def test_cold_part_is_named_and_unwound():
    counts = frames(by_sonde(build("names_calls.c", "-freorder-blocks-and-partition")))
    assert ["burn", "rarely", "outer.cold", "main"] in [symbols(stack)[:4] for stack in counts]


def plugin(name, *flags):
    return build("names_plugin.c", "-shared", "-fPIC", f"-DHOT={name}", *flags, output=f"{name}.so")


@either_recorder
def test_libraries_that_reuse_an_address_and_an_exec(recorder):
    loader, last = build("names_loader.c", "-no-pie"), build("names_calls.c", "-no-pie")
    recorder("sh", "-c", f"exec {loader} {plugin('first')} {plugin('other')} exec {last} >places")
    assert len(set(Path("places").read_text().split())) == 1
    counts = samples_by("comm,dso,symbol")
    expected = {("names_loader", "first.so", "first"), ("names_loader", "other.so", "other"),
                ("names_calls", "names_calls", "burn")}
    assert {key for key in counts if key[2] in ("first", "other", "burn")} == expected


def test_library_loaded_from_memory():
    need_root("only root may open /proc/PID/map_files")
    loader = build("names_loader.c")
    by_sonde("sh", "-c", f"{until_taken('memfd:plugin')} | {loader} memory:{plugin('first')}")
    assert samples_by("dso,symbol")["memfd:plugin", "first"]


def test_reused_pid_gives_no_stale_name():
    """The second process is forked from one that has nothing at the first one's addresses."""
    program = build("names_calls.c")
    address = 0x10000000 + dict(function_ranges(program))["burn"].start
    recording = Recording()
    recording.comm(5, "parent")
    recording.comm(7, "first")
    recording.map_program(7, program, 0x10000000)
    recording.sample(7, address)
    recording.fork(7, 5)
    recording.sample(7, address)
    assert samples_by("comm,symbol", recording.write()) == {
        ("first", "burn"): 1, ("parent", "[unknown]"): 1}


def test_reloaded_module_gives_no_stale_name():
    recording, address = Recording(), 0xffffffffc0000000
    recording.mmap(-1, 0xffffffff81000000, 1 << 24, "[kernel.kallsyms]_text", 0xffffffff81000000)
    for name in "before", "after":
        os.mkdir(name)
        Path("toy.c").write_text(f"int {name}(int x) {{ return x + 1; }}")
        module = build(Path("toy.c").resolve(), "-r", "-Wl,--build-id", output=f"{name}/toy.ko")
        recording.mmap(-1, address, 4096, str(module), build_id=build_id(module))
        recording.sample(7, address + 1, in_kernel=True)
    assert samples_by("dso,symbol", recording.write()) == {
        ("[toy]", "before"): 1, ("[toy]", "after"): 1}


def rebuild(*flags):
    return build("names_calls.c", "-DHOT=impostor", *flags)


def overwrite(*flags):
    shutil.copyfile(build("names_calls.c", "-DHOT=impostor", *flags, output="new"), "names_calls")


def delete(*_):
    os.remove("names_calls")


@pytest.mark.parametrize("change", [delete, rebuild, overwrite])
@pytest.mark.parametrize("flag", ["-Wl,--build-id", NO_BUILD_ID])
def test_sonde_keeps_what_it_recorded(change, flag):
    by_sonde(build("names_calls.c", flag))
    change(flag)
    assert samples_by("symbol").most_common(1)[0][0] == "burn"
    shutil.rmtree("cache")
    assert not {"burn", "impostor"} & set(samples_by("symbol"))


@pytest.mark.parametrize("change,options,problem", [
    (delete, ["-N"], "file not found"),
    (rebuild, ["-N", "--no-buildid-mmap"], "is another build"),
    (rebuild, ["-N", "--buildid-mmap"], "is another build"),
    (rebuild, ["-N", "--no-buildid-mmap", "-z"], "since the recording"),
    (overwrite, ["-N", "--no-buildid-mmap", "-B"], "was changed since the recording"),
])
def test_changed_binary_is_never_used(change, options, problem):
    by_perf(build("names_calls.c"), options=options)
    assert samples_by("symbol").most_common(1)[0][0] == "burn"
    change()
    counts = samples_by("dso,symbol")
    assert all(name.startswith("names_calls+0x") for dso, name in counts if dso == "names_calls")
    assert problem in status_of("names_calls")["problem"]


def test_perfs_cache_serves_a_rebuilt_binary():
    by_perf(build("names_calls.c"), options=())
    rebuild()
    assert samples_by("symbol").most_common(1)[0][0] == "burn"
    assert status_of("names_calls")["problem"] is None


@either_recorder
def test_binary_replaced_between_two_runs_of_one_recording(recorder):
    """perf reads build-ids when it ends, and so lists the later file's for both."""
    build("names_calls.c", output="app")
    build("names_calls.c", "-DHOT=impostor", output="next")
    gate = until_taken("[.]app ") if recorder is by_sonde else "sleep 0.05"
    recorder("sh", "-c", f"./app & echo $! >first; wait; {gate}; mv next app; ./app")
    first = int(Path("first").read_text())
    names = {True: set(), False: set()}
    for line in sonde("script", "-G", "-F", "pid,ip,sym").stdout.splitlines():
        names[int(line.split()[0]) == first].add(line.split()[2])
    assert "impostor" in names[False] - names[True]
    assert ("burn" in names[True]) == (recorder is by_sonde)


@pytest.mark.parametrize("copy", ["cp", "cp -p"])
def test_binary_overwritten_between_two_runs(copy):
    builds = [build("names_calls.c", NO_BUILD_ID, f"-DHOT={name}", output=name)
              for name in ("early", "later")]
    for each in builds:
        os.utime(each, (1e9, 1e9))
    steps = [f"{copy} {each} app; ./app & echo $! >{each.name}.pid; wait" for each in builds]
    by_sonde("sh", "-c", f"; {until_taken('r--p.*[.]app ')}; ".join(steps))  # the copy is mapped
    rows = [line.split() for line in sonde("script", "-G", "-F", "pid,ip,sym").stdout.splitlines()]
    for name in ("early", "later"):
        assert {row[0] for row in rows if row[2] == name} == {
            Path(f"{name}.pid").read_text().strip()}


@pytest.mark.parametrize("options", [(), ("-z",), ("-k", "mono"), ("-k", "mono", "-z")])
def test_binary_overwritten_during_perfs_recording(options):
    build("names_calls.c", output="app")
    build("names_calls.c", "-DHOT=impostor", output="next")
    by_perf("sh", "-c", "./app; cp next app", options=("-N", "--no-buildid-mmap", *options))
    status = status_of("app")
    assert "written during the recording" in status["problem"]
    assert "to fix: " in notes()
    assert "mono" not in options or "impostor" not in samples_by("symbol")


def test_end_of_execve_has_no_frames_of_the_old_program():
    program = build("names_calls.c")
    address = 0x10000000 + dict(function_ranges(program))["burn"].start
    kernel, user, in_kernel = 2**64 - 128, 2**64 - 512, 0xffffffff81000100
    recording = Recording(PLAIN | CALLCHAIN)
    recording.comm(7, "new", is_exec=True)
    recording.map_program(7, program, 0x10000000)
    recording.mmap(7, 0x7f0000000000, 4096, "[vdso]")
    for ip in (0x5000, address):
        recording.sample(7, in_kernel, [kernel, in_kernel, user, ip], in_kernel=True)
    recording.sample(7, address, [user, address])
    recording.sample(7, in_kernel, [kernel, in_kernel, user, 0x5000], in_kernel=True)
    samples = sonde("script", "-i", recording.write(), "-F", "ip").stdout.strip().split("\n\n")
    assert [len(sample.split()) for sample in samples] == [1, 2, 1, 2]


def test_report_ends_with_the_status_that_info_gives():
    program = build("names_calls.c")
    wanted = build_id(program)
    by_perf(program)
    shutil.move(program, "elsewhere")
    line, = [line for line in notes().splitlines() if "names_calls lacks names" in line]
    details = line.split("): ", 1)[1]
    for part in "% of samples", wanted, f"looked in {program}", "/usr/lib/debug", "--symfs":
        assert part in line
    assert details in sonde("info").stdout
    assert status_of("names_calls")["status"] == "no names"

    os.mkdir("symfs")
    shutil.move("elsewhere", "symfs/names_calls")
    assert "names_calls lacks names" not in notes("perf.data", "--symfs", "symfs")
    assert status_of("names_calls", "perf.data", "--symfs", "symfs")["status"] == "names and lines"
