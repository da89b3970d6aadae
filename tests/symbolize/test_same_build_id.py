"""Files that share a build-id, but not their layout."""
import os
import shutil
import time
from pathlib import Path

import pytest

from naming import build_id, by_perf, by_sonde, either_recorder, notes
from support import build, need, run, samples_by, share, sonde, sonde_json, stacks

SOURCE = """
    volatile long sink;
    #define TIMES_16(code) code code code code code code code code \\
                           code code code code code code code code
    #define LONG(value) TIMES_16(TIMES_16(TIMES_16(sink ^= value;)))
    __attribute__((noipa)) void idle_before(void) { LONG(3) }
    __attribute__((noipa)) void busy(void) { for (long i = 0; i < 40000000; i++) sink += i; }
    __attribute__((noipa)) void idle_after(void) { LONG(5) }
    int main(int count, char **words) { if (count > 9) idle_before(), idle_after(); busy(); }"""


def program(*flags, output="built"):
    Path("a.c").write_text(SOURCE)
    return build(os.path.abspath("a.c"), *flags, output=output)


def code_offset(path):
    return next(line.split()[1] for line in run("readelf", "-lW", path).stdout.splitlines()
                if " R E " in line)


def patch(path):
    need("patchelf")
    before = code_offset(path)
    run("patchelf", "--set-rpath", "/opt/lib" * 40, path)
    assert code_offset(path) != before


def patched_copy(built):
    patch(shutil.copy(built, "installed"))
    return Path("installed").resolve()


def assert_only_busy(recording="perf.data", *arguments):
    counts = samples_by("symbol", recording, *arguments)
    assert share(counts, lambda name: name == "busy") > 0.8
    assert not [name for name in counts if "idle" in name]


def forget(*paths):
    shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
    for path in paths:
        os.unlink(path)


@either_recorder
def test_a_patched_copy_beside_its_original(recorder):
    built = program("-no-pie")
    installed = patched_copy(built)
    recorder("sh", "-c", f"{built}; {installed}")
    assert_only_busy()
    assert share(stacks(), lambda stack: stack[-2:] == ("main", "busy")) > 0.8
    sonde("archive", "-o", "full.sonde")
    sonde("archive", "--symbols-only", "-o", "public.sonde")
    forget(built, installed)
    assert_only_busy("full.sonde")
    assert_only_busy("public.sonde")


@either_recorder
def test_patched_after_the_recording(recorder):
    built = program("-no-pie")
    recorder(built)
    patch(built)
    forget()
    assert_only_busy()


def test_patched_between_two_runs():
    need("patchelf")
    built = program("-no-pie")
    by_sonde("sh", "-c", f"{built}; patchelf --set-rpath {'/opt/lib' * 40} {built}; {built}")
    assert_only_busy()
    os.unlink(built)
    assert_only_busy()


@either_recorder
def test_the_original_stands_in_under_symfs(recorder):
    built = program("-no-pie")
    installed = patched_copy(built)
    recorder(installed)
    os.renames(built, "tree/installed")
    forget(installed)
    assert_only_busy("perf.data", "--symfs", "tree")


def test_other_code_with_the_same_id_is_refused():
    fixed = "-Wl,--build-id=0x" + "ab" * 20
    built = program(fixed)
    by_sonde(built)
    program(fixed, "-O0")
    assert_only_busy()
    forget()
    assert set(samples_by("symbol")).isdisjoint({"busy", "idle_before", "idle_after"})
    assert "laid out differently" in notes()


def llvm(tool):
    path = shutil.which(tool, path="/usr/lib/llvm-19/bin:" + os.environ["PATH"]) or tool
    need(path)
    return path


def rearranged(order, output="app"):
    bolt = llvm("llvm-bolt")
    Path("order").write_text("\n".join(order.split()))
    Path(output).unlink(missing_ok=True)
    run(bolt, "built" if Path("built").exists() else program("-Wl,-q"), "-o", output, "--lite=0",
        "--reorder-functions=user", "--function-order=order")
    return Path(output).resolve()


ORDERS = "busy idle_before idle_after main", "idle_after idle_before busy main"


def test_bolt_outputs_at_one_path():
    ids = set()
    for number, order in enumerate(ORDERS):
        ids.add(build_id(rearranged(order)))
        by_sonde("./app", output=f"{number}.data")
    assert len(ids) == 1
    for _ in "with the last file there", "from the cache alone":
        assert_only_busy("0.data")
        assert_only_busy("1.data")
        assert_only_busy("0.data", "-i", "1.data")
        Path("app").unlink(missing_ok=True)
    roles = [entry["role"] for entry in sonde_json("cache", "list")["files"]
             if entry["key"] in ids]
    assert sorted(roles) == ["elf", "elf-2"]
    sonde("cache", "verify")


@either_recorder
def test_bolt_outputs_in_one_recording_and_its_archives(recorder):
    first, second = rearranged(ORDERS[0], "first"), rearranged(ORDERS[1], "second")
    recorder("sh", "-c", f"{first}; {second}")
    assert_only_busy()
    sonde("archive", "-o", "full.sonde")
    sonde("archive", "--symbols-only", "-o", "public.sonde")
    forget(first, second)
    assert_only_busy("full.sonde")
    assert_only_busy("public.sonde")


@pytest.mark.parametrize("swap", ["cp other app", "cp -p other app", "mv other app",
                                  "ln -sf other app"])
@pytest.mark.parametrize("options", ["-N", "-N --buildid-mmap"])
def test_perfs_recording_is_not_named_from_another_bolt_output(options, swap):
    rearranged(ORDERS[1], "other")
    by_perf(rearranged(ORDERS[0]), options=options.split())
    assert_only_busy()
    time.sleep(0.02)  # file times are coarse
    run(*swap.split())
    assert set(samples_by("symbol")).isdisjoint({"busy", "idle_before", "idle_after"})
    assert "BOLT" in notes()


def test_the_debug_file_of_another_bolt_output_is_refused():
    # GNU's objcopy breaks what BOLT writes, and LLVM's may wipe the debug file's build-id.
    need("eu-strip")
    run("eu-strip", "-f", "other.debug", "-o", "unused", rearranged(ORDERS[1]))
    run("eu-strip", "-f", "own.debug", "-o", "unused", rearranged(ORDERS[0]))
    run(llvm("llvm-objcopy"), "--strip-all", "app")
    by_sonde("./app")
    os.rename("other.debug", "app.debug")
    assert set(samples_by("symbol")).isdisjoint({"busy", "idle_before", "idle_after"})
    os.rename("own.debug", "app.debug")
    assert_only_busy()
