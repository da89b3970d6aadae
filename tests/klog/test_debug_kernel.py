"""`explain` finds a kernel's files, proves or refuses their build, and places frames in them."""
import re
import shutil
from pathlib import Path

import pytest

from marked_lines import position, positions
from mock_kernel import (END, MARKS, RELEASE, SOURCES, TOOLCHAINS, explained, mock_kernel, sleeping,
                         task_line, words_of)
from naming import build_id
from servers import SERVER, debuginfod, loopback_port
from support import SONDE, need, run, sonde


@pytest.fixture
def kernel():
    return mock_kernel()


def put(file, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(file, path))


def outcome(log, *arguments):
    """The verdict on the first object, and the position of the first frame."""
    [report] = explained(log, *arguments)
    return report["objects"][0]["match"], report.get("location") and position(report["location"])


def with_id(kernel, number=None):
    return sleeping(kernel.call_in("returning", f"mock {number or build_id(kernel.module)}"))


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_return_addresses_init_code_and_namesakes(toolchain):
    kernel = mock_kernel(toolchain)
    calls = ["returning", "ending", "starting", *kernel.addresses("twin")]
    expected = [MARKS[mark] for mark in ("returning", "returning caller", "ending", "starting",
                                         "twin", "other twin")]
    log = "".join(sleeping(*(kernel.call_in(call, module) for call in calls),
                           machine=kernel.machine)
                  for module in (None, "mock"))
    reports = explained(log, "--vmlinux", kernel.vmlinux, "--modules", kernel.module.parent)
    assert [positions(report["frames"]) for report in reports] == [expected] * 2


def test_namesakes_of_one_size_are_not_guessed(kernel):
    log = sleeping(kernel.call_in("equal_twin", "mock"))
    assert outcome(log, "--modules", kernel.module) == ("probable", None)
    text = words_of(log, "--modules", kernel.module)
    assert "ambiguous: 2 functions have this name and size" in text
    for mark in "equal_twin", "other equal_twin":
        assert "{}:{}".format(*MARKS[mark]) in text


@pytest.mark.parametrize("vmlinux, module", [
    ("usr/lib/debug/boot/vmlinux-{}", "usr/lib/debug/lib/modules/{}/kernel/net/mock.ko"),
    ("usr/lib/debug/lib/modules/{}/vmlinux", "usr/lib/debug/lib/modules/{}/kernel/mock.ko.debug"),
    ("usr/lib/debug/usr/lib/modules/{}/vmlinux.debug", "usr/lib/debug/usr/lib/modules/{}/mock.ko"),
    ("lib/modules/{}/build/vmlinux", "lib/modules/{}/updates/dkms/mock.ko")])
def test_installed_packages_are_found_by_the_release(kernel, vmlinux, module):
    put(kernel.vmlinux, vmlinux.format(RELEASE))
    put(kernel.module, module.format(RELEASE))
    log = sleeping(kernel.call_in("starting", "mock"), kernel.call_in("ending"))
    [report] = explained(log, "--symfs", ".")
    assert positions(report["frames"]) == [MARKS["starting"], MARKS["ending"]]
    assert outcome(log.replace(RELEASE, "6.1.0-10-mock"), "--symfs", ".") == ("absent", None)


def test_code_and_debug_data_in_two_packages(kernel):
    """As Fedora and SUSE ship them. Naming the member takes both."""
    run("strip", "-g", put(kernel.module, f"lib/modules/{RELEASE}/mock.ko"))
    debug = put(kernel.module, f"usr/lib/debug/lib/modules/{RELEASE}/mock.ko.debug")
    run("objcopy", "--only-keep-debug", debug)
    number = build_id(debug)
    put(debug, f"usr/lib/debug/.build-id/{number[:2]}/{number[2:]}.debug")
    run("xz", f"lib/modules/{RELEASE}/mock.ko")
    [report] = explained(kernel.oops(kernel.faults([("direct", 0)])[0], "mock"), "--symfs", ".")
    assert position(report["location"]) == MARKS["direct"]
    assert report["member"]["name"] == "struct peer.port"


@pytest.mark.parametrize("packer", ["xz", "zstd", "gzip"])
def test_compressed_modules_with_a_dash_in_their_name(kernel, packer):
    need(packer)
    module = put(kernel.module, "tree/drivers/mock-rdma.ko")
    run(packer, "-1", module)
    module.unlink(missing_ok=True)
    log = sleeping(kernel.call_in("starting", "mock_rdma"))
    assert outcome(log, "--modules", "tree") == ("probable", MARKS["starting"])


def test_a_build_tree_has_its_modules(kernel):
    put(kernel.module, "tree/net/mock.ko")
    Path("tree/modules.order").touch()
    log = sleeping(kernel.call_in("ending", "mock"))
    assert outcome(log, "--vmlinux", put(kernel.vmlinux, "tree/vmlinux"))[1] == MARKS["ending"]


def test_the_right_build_is_picked_among_several(kernel):
    put(mock_kernel(f"{kernel.machine}-gcc-dwarf5", "-fpatchable-function-entry=40").module,
        "a/mock.ko")
    put(kernel.module, "b/mock.ko")
    log = sleeping(kernel.call_in("returning", "mock"))
    assert outcome(log, "--modules", ".") == ("probable", MARKS["returning"])
    assert outcome(log, "--modules", "a") == ("other-build", None)


def test_two_builds_that_both_fit_are_named(kernel):
    put(kernel.module, "a/mock.ko")
    put(kernel.module, "a/copy/mock.ko")
    put(mock_kernel(f"{kernel.machine}-gcc-dwarf4").module, "b/mock.ko")
    log = sleeping(kernel.call_in("returning", "mock"))
    assert "b/mock.ko fits as well" in words_of(log, "--modules", ".")
    assert "fits as well" not in words_of(log, "--modules", "a") + words_of(with_id(kernel),
                                                                            "--modules", ".")


def test_a_build_id_proves_or_refuses(kernel):
    assert outcome(with_id(kernel), "--modules", kernel.module) == ("certain", MARKS["returning"])
    assert outcome(with_id(kernel, "ab" * 20), "--modules", kernel.module) == ("other-build", None)
    for number, match in (build_id(kernel.vmlinux), "certain"), ("ab" * 20, "other-build"):
        log = sleeping(kernel.call_in("returning"), version=f"#1 {number}")
        assert outcome(log, "--vmlinux", kernel.vmlinux)[0] == match


def test_one_wrong_size_takes_the_lines_of_that_object_only(kernel):
    good = kernel.call_in("returning", "mock")
    log = sleeping(good, "direct+0x1/0x999 [mock]", kernel.call_in("ending"))
    arguments = "--modules", kernel.module, "--vmlinux", kernel.vmlinux
    [report] = explained(log, *arguments)
    assert [frame["line"] for frame in report["frames"]] == [None, None, MARKS["ending"][1]]
    assert "is another build: direct has size 0x999 in the log" in words_of(log, *arguments)


def test_the_size_includes_padding(kernel):
    """The symbol's own size, which nm -S gives, is another build's."""
    own = re.search(r"0+(\w+) T returning$", run("nm", "-S", kernel.module).stdout, re.M)[1]
    frame = kernel.call_in("returning", "mock")
    unpadded = re.sub(r"/0x\w+", f"/0x{own}", frame)
    assert unpadded != frame
    assert outcome(sleeping(unpadded), "--modules", kernel.module) == ("other-build", None)


@pytest.mark.parametrize("labels, words", [
    ({"release": "6.1.0-10-mock"}, f"the log is of 6.1.0-10-mock and the file of {RELEASE}"),
    ({"version": "#2 Debian 6.1.9-1"}, 'the log is of "#2'),
    ({"version": "#1 Debian 6.1.9-2"}, 'the log is of "#1 Debian 6.1.9-2"')])
def test_sizes_that_fit_do_not_excuse_another_release(kernel, labels, words):
    log = sleeping(kernel.call_in("returning"), **labels)
    assert outcome(log, "--vmlinux", kernel.vmlinux) == ("other-build", None)
    assert words in words_of(log, "--vmlinux", kernel.vmlinux)


def test_another_architecture():
    arm, x86 = mock_kernel("aarch64-gcc-dwarf5"), mock_kernel("x86_64-gcc-dwarf5")
    log = arm.oops(arm.faults([("direct", 0)])[0])
    assert "another architecture" in words_of(log, "--vmlinux", x86.vmlinux)


def test_generated_code_does_not_refute_the_build(kernel):
    log = sleeping(kernel.call_in("ending"), "bpf_prog_6deef7357e7b4530_filter+0x1d/0x54")
    assert outcome(log, "--vmlinux", kernel.vmlinux) == ("probable", MARKS["ending"])


def test_files_of_no_use_say_why(kernel):
    log = sleeping(kernel.call_in("ending"))
    run("strip", "-g", put(kernel.vmlinux, "no-lines"))
    run("strip", put(kernel.vmlinux, "no-symbols"))
    Path("vmlinuz").write_bytes(b"MZ" + bytes(0x200) + b"HdrS" + bytes(4000))
    Path("cut").write_bytes(kernel.vmlinux.read_bytes()[:100000])
    for file, words in [("no-lines", "has no debug data"), ("no-symbols", "has no symbol table"),
                        ("vmlinuz", "not an ELF file"), ("cut", "cannot be used"),
                        (kernel.module, "is not a vmlinux")]:
        text = words_of(log, "--vmlinux", file)
        assert words in text and "mock_module.c" not in text
    for option in "--vmlinux", "--modules", "--source", "--symfs":
        assert "missing: No such" in sonde("explain", option, "missing", input=log, status=1).stderr


def test_debuginfod_by_the_logs_build_id(kernel, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    log, position_text = with_id(kernel), "{}:{}".format(*MARKS["returning"])
    with loopback_port(listens=False) as (_, refusing):
        monkeypatch.setenv("DEBUGINFOD_URLS", refusing)
        assert "debuginfod (no answer" in words_of(log)
        shutil.rmtree("cache", ignore_errors=True)
        served = put(kernel.module, "served/mock.ko")
        with debuginfod("served", build_id(served), kinds=["debuginfo"]) as enter:
            fetched = run(*enter, "env", f"DEBUGINFOD_URLS={SERVER}", SONDE, "explain", input=log)
        assert position_text in fetched.stdout
        assert outcome(log) == ("certain", MARKS["returning"])


@pytest.mark.parametrize("release, version, package", [
    ("6.1.0-18-amd64", "#1 Debian 6.1.76-1", "linux-image-6.1.0-18-amd64-dbg"),
    ("6.12.9+bpo-cloud-arm64", "#1", "linux-image-6.12.9+bpo-cloud-arm64-dbg"),
    ("5.15.0-91-generic", "#101-Ubuntu", "linux-image-5.15.0-91-generic-dbgsym"),
    ("6.8.5-301.fc40.x86_64", "#1", "kernel-debuginfo-6.8.5-301.fc40.x86_64"),
    ("5.14.0-362.el9.x86_64+debug", "#1", "kernel-debug-debuginfo-5.14.0-362.el9.x86_64"),
    ("5.14.21-150500.55-default", "#1", "kernel-default-debuginfo of 5.14.21-150500.55-default"),
    ("6.9.0-rc3-00023-g2c71fdf02a95", "#7", None)])
def test_the_package_to_install(release, version, package):
    log = sleeping("ours+0x1/0x10 [ours]", "schedule_it+0x1/0x10", modules="ours(OE)",
                   release=release, version=version)
    own, kernel = (each["remedy"] for each in explained(log)[0]["objects"])
    assert own.startswith("give --modules DIR")
    assert kernel.startswith(f"install {package}, " if package else "give --vmlinux FILE")
    assert kernel in words_of(log)


def test_source_from_another_folder(kernel):
    moved = mock_kernel(f"{kernel.machine}-gcc-dwarf5",
                        f"-fdebug-prefix-map={SOURCES[0].parent}=/build/linux-x1/drivers/mock")
    log, arguments = sleeping(moved.call_in("ending", "mock")), ["--modules", moved.module]
    text = words_of(log, *arguments)
    assert f" drivers/mock/mock_module.c:{MARKS['ending'][1]}" in text and "stop();" not in text
    copy = put(SOURCES[0], "linux/drivers/mock/mock_module.c")
    text = words_of(log, *arguments, "--source", "linux")
    assert f"> {MARKS['ending'][1]} stop();" in text and "another version" not in text
    copy.write_text("\n\n" + copy.read_text())
    assert "The source may be another version" in words_of(log, *arguments, "--source", "linux")


def instructions_of(log):
    return [(each["offset"], each["text"]) for each in explained(log)[0]["code"]]


@pytest.mark.parametrize("cut", range(14))
def test_x86_code_from_wherever_the_dump_starts(cut):
    """The tail of a cut instruction may pass for one, but the rest must be in step."""
    code = ["48 b8 00 00 00 00 00 fc ff df", "48 8d 7b 18", "48 89 fa", "48 c1 ea 03", "55",
            "41 54", "48 85 ff", "74 0a", "48 89 e5", "48 8b 47 08", "<8b> 40 18",
            "e8 f8 00 00 00", "c3", "48 8b"]
    dump = " ".join(code).split()[cut:]
    log = (f"general protection fault: 0000 [#1] SMP\n{task_line()}RIP: 0010:f+0x30/0x80\n"
           f"Code: {' '.join(dump)}\n{END}")
    found = dict(instructions_of(log))
    starts = {sum(len(each.split()) for each in code[:n]) - 36 for n in range(len(code) - 1)}
    assert {-14, -4, 0, 3, 8} <= set(found) and len(set(found) - starts) <= 1
    assert re.fullmatch(r"mov\w* 0x18\(%rax\), ?%eax", found[0])
    assert found[-9].endswith(" +0x3") and found[3].endswith(" +0x100")


def test_arm64_code():
    log = (f"Internal error: Oops: 0000000096000004 [#1] SMP\n{task_line()}pc : f+0x10/0x80\n"
           "Call trace:\n f+0x10/0x80\n"
           f"Code: d503201f 97fffffc b4000060 f9400400 (b9401800)\n{END}")
    assert instructions_of(log) == [(-16, "nop"), (-12, "bl -0x1c"), (-8, "cbz x0, +0x4"),
                                    (-4, "ldr x0, [x0, #8]"), (0, "ldr w0, [x0, #0x18]")]
