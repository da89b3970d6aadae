"""Kernel names come from the recording or from a table that fits it, and from nowhere else."""
import os
import platform
import re
import shutil
from pathlib import Path

import pytest

from kernel_support import Table, is_named, samples_of
from perfdata_builder import KERNEL, Recording, build_id_of
from support import (as_ordinary_user, build, need, need_perf_events, record, run, samples_by,
                     sonde)

LINKED, SLIDE, MODULE = 0xffffffff81000000, 0x1a400000, 0xffffffffc0400000
BUILD_ID, LENGTH = "ab" * 20, 0xc01000
# As on x86, the first and the last entry point are a multiple of 2 MB apart.
CORE = {"_text": 0, "secondary_startup_64": 0x40, "verify_cpu": 0x200,
        **{f"filler_{i}": 0x1000 * i for i in range(1, 20)},
        "vfs_read": 0x20000, "vfs_write": 0x21000, "memcpy": 0x22000, "do_syscall_64": 0x900000,
        "do_nmi": 0x900100, "entry_SYSCALL_64_after_hwframe": 0xc00080, "error_entry": 0xc00200,
        "_etext": LENGTH}
IN_MODULE = {"disk_write": 0x400, "disk_open": 0, "disk_read": 0x200}  # unsorted, as in the kernel


def table(slide=SLIDE, module=MODULE, core=CORE):
    lines = [f"{LINKED + slide + at:016x} T {name}\n" for name, at in core.items()]
    lines += [f"{module + at:016x} t {name}\t[disk]\n" for name, at in IN_MODULE.items()]
    return "".join(lines)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


def in_perf_cache(text):
    return write(f".debug/[kernel.kallsyms]/{BUILD_ID}/kallsyms", text)


def kernel_recording(build_id=BUILD_ID, length=LENGTH, hidden=False, **options):
    recording = Recording(**options)
    recording.comm(7, "app")
    if build_id:
        recording.list_build_id("[kernel.kallsyms]", build_id, in_kernel=True)
    if not hidden:
        recording.mmap(-1, LINKED + SLIDE, length, "[kernel.kallsyms]_text", LINKED + SLIDE)
    return recording


def two_samples(hidden=False, chains=True, **options):
    """One in vfs_read and one in disk_read."""
    recording = kernel_recording(hidden=hidden, **options)
    if not hidden:
        recording.mmap(-1, MODULE, 0x4000, "[disk]")
    text = LINKED + SLIDE
    callers = [text + CORE[name] + 0x20
               for name in ("do_syscall_64", "entry_SYSCALL_64_after_hwframe")]
    for ip in text + CORE["vfs_read"] + 0x10, MODULE + 0x210:
        recording.sample(7, ip, [KERNEL, ip, *callers] if chains else [], in_kernel=True)
    return recording.write()


def names(*arguments):
    return [frame.symbol for frame in samples_of("perf.data", *arguments) if is_named(frame)]


def report(*arguments):
    result = sonde("report", "--stdio", *arguments)
    return result.stdout + result.stderr


def with_addresses(text, replacement):
    return re.sub(r"(?m)^[0-9a-f]{16}", replacement, text)


ZEROED = with_addresses(table(), "0" * 16)


@pytest.mark.parametrize("text", [
    table(),
    table().replace("\n", "\r\n"),
    "Here is the table:\n\n" + re.sub(r"(?m)^(?=.)", "> > ", table()) + "\nThanks\n",
    table().replace("\t", "    ").rstrip(),
], ids=["plain", "CRLF", "quoted", "pasted"])
def test_a_table_of_the_recorded_boot(text):
    two_samples()
    assert names("--kallsyms", write("table", text)) == ["vfs_read", "disk_read"]


SIBLING = {name: at + 0x200 * (0x20000 <= at < 0xc00000) for name, at in CORE.items()}


@pytest.mark.parametrize("text, reason", [
    (ZEROED, "all zero"),
    (with_addresses(table(), lambda at: f"{int(at[0], 16) ** 3 % 4294967291:016x}"), "hashed"),
    (with_addresses(table(), "(____ptrval____)"), "hashed"),
    (table().split(" T memcpy")[0], "cut short"),
    (table().split("\n", 3)[3], "cut short"),
    (table().replace(" T vfs_read", " T\nvfs_read"), "wrapped or damaged"),
    (table(core={**CORE, "_etext": LENGTH + 0x40}), "another kernel's"),
    (table(core=SIBLING), "another kernel's"),
    ("", "no lines like"),
], ids=["zero", "hashed", "placeholders", "no end", "no start", "wrapped", "longer", "same length",
        "empty"])
def test_a_bad_table_gives_its_reason_and_no_name(text, reason):
    two_samples()
    assert names("--kallsyms", write("table", text)) == []
    assert reason in report("--kallsyms", "table")


@pytest.mark.parametrize("kept", ["", " t disk_re", " t disk_read\t[di"])
def test_a_module_cut_in_the_middle_of_a_line_gives_no_name(kept):
    two_samples()
    text = table().split(" t disk_read")[0] + kept
    assert names("--kallsyms", write("table", text)) == ["vfs_read"]


@pytest.mark.parametrize("text, reason", [
    (table(slide=0x600000), "another boot"),
    (table(module=MODULE - 0x200), "another load"),
], ids=["boot", "load"])
def test_the_core_is_relocated_and_modules_are_not(text, reason):
    two_samples()
    assert names("--kallsyms", write("table", text)) == ["vfs_read"]
    assert reason in report("--kallsyms", "table")


def test_lines_missing_from_the_middle_leave_a_stretch_unnamed():
    two_samples(chains=False)
    text = re.sub(r".* T (filler_1[0-9]|vfs_read|vfs_write|memcpy)\n", "", table())
    assert names("--kallsyms", write("table", text)) == ["disk_read"]


def test_a_modules_last_function_does_not_run_on():
    recording = kernel_recording()
    recording.mmap(-1, MODULE, 0x40000, "[disk]")  # since Linux 6.4, more than its code
    for offset in 0x410, 0x8000:
        recording.sample(7, MODULE + offset, in_kernel=True)
    recording.write()
    assert names("--kallsyms", write("table", table())) == ["disk_write"]


def test_a_bad_table_never_hides_a_good_one():
    two_samples()
    in_perf_cache(ZEROED)
    assert names() == [] and re.search(r"\.debug/.*all zero", report())
    assert names("--kallsyms", write("good", table())) == ["vfs_read", "disk_read"]
    in_perf_cache(table())
    assert names("--kallsyms", write("bad", ZEROED)) == ["vfs_read", "disk_read"]
    assert "all zero" in report("--kallsyms", "bad")


def test_a_cached_table_does_not_vouch_for_a_modules_build():
    two_samples()
    in_perf_cache(table())
    assert "may be of another build of the module" in report()


@pytest.mark.parametrize("slide, module, expected", [
    (SLIDE, MODULE, ["vfs_read", "disk_read"]),
    (0, MODULE - 0x200, ["vfs_read"]),
    (SLIDE + 0xc00000, MODULE - 0x200, ["vfs_read"]),
], ids=["same boot", "System.map", "later boot"])
def test_a_hidden_offset_is_found_from_call_chains(slide, module, expected):
    two_samples(hidden=True)
    assert names() == [] and "hidden while recording" in report()
    assert names("--kallsyms", write("table", table(slide, module))) == expected
    assert re.search("(addresses were|hidden while).*(only if|which module)",
                     report("--kallsyms", "table"))


def test_hidden_addresses_and_another_kernels_table():
    two_samples(hidden=True)
    assert names("--kallsyms", write("table", table(core=SIBLING))) == []
    assert "does not fit" in report("--kallsyms", "table")


def test_without_chains_only_the_users_word_places_a_table():
    two_samples(hidden=True, chains=False)
    in_perf_cache(table())
    assert names() == []
    assert names("--kallsyms", write("table", table()))[0] == "vfs_read"
    assert "nothing shows" in report("--kallsyms", "table")


@pytest.fixture
def local_table():
    local = Table("/proc/kallsyms")
    if not local.addresses.get("_text"):
        pytest.skip("kernel addresses are hidden from this user")
    return local


@pytest.mark.parametrize("build_id, hostname, release, is_local", [
    (None, platform.node(), platform.release(), True),
    (BUILD_ID, platform.node(), platform.release(), False),
    (None, "elsewhere", platform.release(), False),
    (None, platform.node(), "5.4.0-other", False),
])
def test_local_symbols_name_only_this_kernel(local_table, build_id, hostname, release, is_local):
    at = local_table.addresses
    recording = kernel_recording(build_id, at["_etext"] - at["_text"], hostname=hostname,
                                 release=release)
    recording.sample(7, LINKED + SLIDE + at["vfs_read"] - at["_text"] + 8, in_kernel=True)
    recording.write()
    assert names() == (["vfs_read"] if is_local else [])
    assert ("another kernel" in report()) != is_local


def record_kernel_work():
    need_perf_events(kernel=True)
    return record("-e", "cpu-clock", "-g", "--", build("kernel_work.c"), "zero")


def test_a_recording_carries_its_names_to_another_user(local_table):
    recording = record_kernel_work()
    frames = [frame for frame in samples_of(recording) if frame.dso == "[kernel.kallsyms]"]
    local_table.check(frames)
    shutil.rmtree("cache")
    options, program = as_ordinary_user()
    theirs = run(program, "export", "-i", recording, **options).stdout
    assert "vfs_read" in theirs and "[kernel.kallsyms]+" not in theirs


def test_and_to_a_machine_with_another_kernel(local_table):
    recording = record_kernel_work()
    expected = samples_by("dso,symbol")
    info = sonde("info", "--json").stdout
    build_id = re.search(r"[0-9a-f]{40}", info[info.index("[kernel.kallsyms]"):])[0]
    content = recording.read_bytes()
    assert bytes.fromhex(build_id) in content
    recording.write_bytes(content.replace(bytes.fromhex(build_id), bytes.fromhex(BUILD_ID)))
    shutil.rmtree("cache")
    assert samples_by("dso,symbol") == expected
    assert any(dso == "[kernel.kallsyms]" and "+0x" not in name for dso, name in expected)


def build_image(*flags, output):
    if os.uname().machine != "x86_64":
        pytest.skip("the image is linked as an x86-64 kernel")
    need("nm", "addr2line", "readelf")
    return build("kernel_image.c", "-fno-pie", "-mcmodel=kernel", "-fno-ipa-cp", *flags,
                 output=output)


def build_vmlinux(*flags, output="vmlinux"):
    return build_image("-nostdlib", "-static", "-Wl,--build-id,-e,do_syscall_64",
                       f"-Wl,-Ttext={LINKED:#x},--defsym=_text=ADDR(.text),-u,_etext", *flags,
                       output=output)


def symbols_of(path):
    """(address, size) by name."""
    rows = [line.split() for line in run("nm", "-S", path).stdout.splitlines()]
    return {row[-1]: (int(row[0], 16), int(row[1], 16) if len(row) == 4 else 0) for row in rows}


def lines_by_addr2line(path, addresses, *options):
    lines = run("addr2line", "-s", "-e", path, *options, *map(hex, addresses)).stdout.splitlines()
    return [line.split()[0] for line in lines]


def places(*arguments):
    return sorted(samples_by("symbol,srcline", "perf.data", *arguments).elements())


@pytest.mark.parametrize("hidden", [False, True], ids=["visible", "hidden"])
@pytest.mark.parametrize("has_build_id", [True, False], ids=["build-id", "no build-id"])
def test_vmlinux_with_a_kaslr_offset(hidden, has_build_id):
    image = build_vmlinux()
    symbols = symbols_of(image)
    recording = kernel_recording(has_build_id and build_id_of(image),
                                 symbols["_etext"][0] - LINKED, hidden)
    callers = [symbols[name][0] + SLIDE + 5
               for name in ("do_syscall_64", "entry_SYSCALL_64_after_hwframe")]
    start, size = symbols["local_work"]
    addresses = range(start, start + size)
    for ip in addresses:
        recording.sample(7, ip + SLIDE, [KERNEL, ip + SLIDE, *callers], in_kernel=True)
    recording.write()
    assert places("--vmlinux", image) == sorted(
        ("local_work", line) for line in lines_by_addr2line(image, addresses))

    other = build_vmlinux("-O0", output="other")
    assert names("--vmlinux", other) == []
    assert re.search("other (is another|cannot be placed)", report("--vmlinux", other))


@pytest.mark.parametrize("ending, packer", [("", None), (".xz", "xz"), (".zst", "zstd"),
                                            (".gz", "gzip")])
def test_a_modules_own_file(ending, packer):
    plain = Path("plain.ko")
    run("ld", "-r", "--build-id", "-o", plain, build_image("-c", "-DMODULE", output="disk.o"))
    path = "/lib/modules/6.1.0-test/kernel/my-disk.ko"
    Path(f"root{path}").parent.mkdir(parents=True)
    need(packer or "cat")
    Path(f"root{path}{ending}").write_bytes(
        run(*([packer, "-c"] if packer else ["cat"]), plain, text=False).stdout)

    sections = run("readelf", "-SW", plain).stdout
    text_size = int(re.search(r" \.text +PROGBITS +\w+ \w+ (\w+)", sections)[1], 16)
    alignment = int(re.search(r" \.text\.unlikely +PROGBITS .* (\d+)\n", sections)[1])
    recording, expected = kernel_recording(), []
    recording.mmap(-1, MODULE, 0x4000, path + ending, build_id=build_id_of(plain))
    for name, section, base in (("local_work", ".text", 0), ("do_syscall_64", ".text", 0), (
            "rare_work", ".text.unlikely", -(-text_size // alignment) * alignment)):
        start, size = symbols_of(plain)[name]
        offsets = range(start, start + size)
        expected += [(name, line) for line in lines_by_addr2line(plain, offsets, "-j", section)]
        for offset in offsets:
            recording.sample(7, MODULE + base + offset, in_kernel=True)
    recording.write()
    assert places("--symfs", "root") == sorted(expected)
    assert set(samples_by("dso")) == {"[my_disk]"}

    run("ld", "-r", "--build-id=0x1234", "-o", f"root{path}{ending}", "disk.o")
    assert names("--symfs", "root") == [] and "another build" in report("--symfs", "root")


@pytest.mark.parametrize("path", [
    "usr/lib/debug/boot/vmlinux-6.1.0-test", "usr/lib/debug/lib/modules/6.1.0-test/vmlinux",
    "usr/lib/debug/usr/lib/modules/6.1.0-test/vmlinux.debug", "boot/vmlinux-6.1.0-test"])
def test_vmlinux_is_found_where_distributions_put_it(path):
    image = build_vmlinux()
    symbols = symbols_of(image)
    recording = kernel_recording(build_id_of(image), symbols["_etext"][0] - LINKED)
    recording.sample(7, symbols["local_work"][0] + SLIDE, in_kernel=True)
    recording.write()
    os.renames(image, f"root/{path}")
    assert names("--symfs", "root") == ["local_work"]
