"""Debug data is found wherever toolchains and distributions put it."""
import os
import shutil
from pathlib import Path

import pytest

from naming import (assert_agrees_with_llvm, build_id, by_perf, by_sonde, frames, status_of,
                    symbols)
from servers import SERVER, debuginfod, loopback_port
from support import SONDE, build, need, run, samples_by, share, sonde


def full_build(*flags, **options):
    """The program, and an untouched copy where Sonde does not look."""
    program = build("names_calls.c", *flags, **options)
    return program, Path(shutil.copy(program, "reference"))


def split_off(program, debug_file, *options):
    Path(debug_file).parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", *options, program, debug_file)
    run("strip", program)
    return debug_file


def in_build_id_folder(program, root="symfs"):
    return f"{root}/usr/lib/debug/.build-id/{build_id(program)[:2]}/{build_id(program)[2:]}.debug"


@pytest.mark.parametrize("command", ["gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-4",
                                     "clang -gdwarf-5"])
def test_dwarf_version(command):
    compiler, flag = command.split()
    program = build("names_calls.c", flag, compiler=compiler)
    assert_agrees_with_llvm(frames(by_sonde(program)), program)


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(method):
    program, reference = full_build()
    run("objcopy", f"--compress-debug-sections={method}", program)
    assert program.stat().st_size < reference.stat().st_size
    assert_agrees_with_llvm(frames(by_sonde(program)), program, reference)


def test_build_id_folder():
    program, reference = full_build()
    split_off(program, in_build_id_folder(program))
    by_sonde(program)
    assert "it is stripped" in status_of("names_calls")["problem"]
    assert_agrees_with_llvm(frames("perf.data", "--symfs", "symfs"), program, reference)


@pytest.mark.parametrize("place,flag", [
    ("linked.dbg", "-Wl,--build-id"),
    (".debug/names_calls", "-Wl,--build-id"),
    ("linked.dbg", "-Wl,--build-id=none"),
])
def test_debug_link(place, flag):
    program, reference = full_build(flag)
    run("objcopy", f"--add-gnu-debuglink={split_off(program, place)}", program)
    assert_agrees_with_llvm(frames(by_sonde(program)), program, reference)

    split_off(build("names_calls.c", flag, "-DHOT=impostor", output="other"), place)
    assert_agrees_with_llvm(frames(), program, reference)
    shutil.rmtree("cache")
    assert "impostor" not in samples_by("symbol")
    assert "another build" in status_of("names_calls")["problem"]


@pytest.mark.parametrize("options", [["-M", "common.debug"], ["--dwarf-5"], []])
def test_dwz(options):
    need("dwz")
    program, reference = full_build()
    twin = shutil.copy(program, "twin")
    run("dwz", "-m", Path("common.debug").resolve(), *options, program, twin)
    assert_agrees_with_llvm(frames(by_sonde(program)), program, reference)
    os.remove("common.debug")
    shutil.rmtree("cache")
    assert "common.debug" in sonde("script", "--inline").stderr


@pytest.mark.parametrize("compiler,version,packer", [
    ("gcc", 4, None), ("gcc", 5, None), ("clang", 5, None),
    ("gcc", 4, "dwp"), ("clang", 5, "llvm-dwp"),
])
def test_split_dwarf(compiler, version, packer):
    reference = build("names_calls.c", f"-gdwarf-{version}", compiler=compiler, output="reference")
    program = build("names_calls.c", f"-gdwarf-{version}", "-gsplit-dwarf", compiler=compiler)
    part, = Path().glob("*.dwo")
    if packer:
        need(packer)
        run(packer, "-e", program, "-o", f"{program}.dwp")
        part.unlink()
    assert_agrees_with_llvm(frames(by_sonde(program)), program, reference)


def test_missing_dwo_is_told():
    by_perf(build("names_calls.c", "-gsplit-dwarf"))
    part, = Path().glob("*.dwo")
    part.unlink()
    told = sonde("script", "--inline").stderr
    assert part.name in told and "--symfs" in told
    build("names_calls.c", "-gsplit-dwarf", "-DHOT=impostor", output="other")
    next(Path().glob("*.dwo")).rename(part)
    assert sonde("script", "--inline").stderr.count("another build") == 1


def test_mini_debug_info():
    need("xz")
    program, _ = full_build("-rdynamic")
    run("objcopy", "-S", "--keep-symbol=compare", split_off(program, "mini"))
    run("xz", "mini")
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", program)
    assert ["burn", "compare"] in [symbols(stack)[:2] for stack in frames(by_sonde(program))]
    assert status_of("names_calls")["status"] == "names, no lines"


@pytest.mark.parametrize("is_separate", [False, True])
def test_debug_frame_only(is_separate):
    program, reference = full_build("-fno-asynchronous-unwind-tables", "-fomit-frame-pointer")
    assert ".debug_frame" in run("readelf", "-S", program).stdout
    if is_separate:
        split_off(program, f"{program}.debug", "--compress-debug-sections=zlib")
    counts = frames(by_sonde(program))
    assert_agrees_with_llvm(counts, program, reference)
    assert all(stack[-1].symbol == "_start" for stack in counts if stack[0].symbol == "burn")


@pytest.mark.parametrize("strip_option", ["--strip-all", "--strip-debug"])
def test_stripped_copies_never_hide_a_richer_one(strip_option):
    program, reference = full_build()
    run("strip", strip_option, program)
    by_perf(program, options=())
    by_sonde(program, output="second.data")
    os.makedirs(Path(in_build_id_folder(program)).parent)
    shutil.copy(program, in_build_id_folder(program))
    shutil.copy(reference, "symfs/names_calls")
    assert_agrees_with_llvm(frames("perf.data", "--symfs", "symfs"), program, reference, by_perf)


@pytest.mark.parametrize("flag", ["-pie", "-fuse-ld=lld"])
def test_debug_file_alone_gives_names(flag):
    need("ld.lld")
    program, reference = full_build(flag)
    split_off(program, in_build_id_folder(program))
    by_perf(program)
    program.unlink()
    assert_leaves_agree(program, reference, "--symfs", "symfs")
    assert "only its debug file" in status_of("names_calls", "perf.data", "--symfs", "symfs")[
        "problem"]


def assert_leaves_agree(program, reference, *arguments):
    counts = frames("perf.data", *arguments)
    assert share(counts, lambda stack: stack[0].symbol == "burn") > 0.5
    assert_agrees_with_llvm(counts, program, reference, by_perf, at_least=1)


@pytest.fixture
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_debuginfod(monkeypatch, no_proxy):
    program, reference = full_build()
    split_off(program, "served/names_calls.debug")
    by_perf(program)
    with debuginfod("served", build_id(shutil.move(program, "served"))) as enter:
        fetched = run(*enter, "env", f"DEBUGINFOD_URLS={SERVER}", SONDE, "script", "--inline")
    assert "middle+0x" in fetched.stdout
    with loopback_port(listens=False) as (_, url):
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        assert_agrees_with_llvm(frames(), program, reference, by_perf)
