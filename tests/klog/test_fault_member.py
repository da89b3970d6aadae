"""The member behind a faulting instruction, for faults that a program really had."""
import re

import pytest

from marked_lines import position
from mock_kernel import END, MARKS, TOOLCHAINS, explained, mock_kernel, task_line, words_of
from support import TESTS

# By function: its argument, the member, and the pointer that is NULL.
CASES = {
    "direct": (0, "struct peer.port", "peer"),
    "written": (0, "struct peer.port", "peer"),
    "chained": ("zeroes", "struct peer.port", "connection->peer"),
    "nested": (0, "struct connection.stats.dropped", "connection"),
    "element": (0, "struct connection.slots[2].length", "connection"),
    "bits": (0, "struct connection.is_draining", "connection"),
    "overlaid": (0, "struct connection.tag", "connection"),
    "global": (0, "struct peer.port", "default_peer"),
    "after_call": ("zeroes", "struct peer.port", "peer"),
    "walked": ("zeroes", "struct link.previous", "link"),
    "unnamed_type": (0, "lock_t.depth", "lock"),
}
# Here the debug data may allow no answer, but a wrong one is never right.
HARD_CASES = {
    "indexed": (0, "struct connection.slots[].length", "connection"),
    "untyped": (0, "struct peer.port", "data"),
}
KASAN = "-fsanitize=kernel-address"


def check_members(kernel, report_of):
    cases = CASES | HARD_CASES
    faults = kernel.faults([(name, case[0]) for name, case in cases.items()])
    log = "".join(report_of(fault, module) for module in (None, "mock") for fault in faults)
    reports = explained(log, "--vmlinux", kernel.vmlinux, "--modules", kernel.module)
    assert len(reports) == 2 * len(cases)
    for (name, (_, member, pointer)), report in zip([*cases.items()] * 2, reports):
        # clang merges the loop's two loads, and gives the result no line. For arm64, version 19
        # gives the load of the bit-field its function's opening line.
        file, line = MARKS[name]
        found = report.get("member") or {}
        if (name == "bits" and (kernel.machine, kernel.compiler) == ("aarch64", "clang")
                and position(report["location"]) == (file, line - 1)):
            assert re.search(rf"It may be to .*{member}", found["text"]) and not found.get("name")
            continue
        assert position(report["location"]) == (file, line) or (
            name == "walked" and not report["location"]["line"])
        if name in CASES or found.get("name"):
            assert (name, found.get("name")) == (name, member)
            assert f"through `{pointer}`" in found["text"] and not found["downcast"]
        if name in CASES:
            assert found["text"].endswith(", which is NULL.")
            assert found["is_certain"] == (name not in ("bits", "overlaid")), name


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_null_dereferences(toolchain):
    kernel = mock_kernel(toolchain)
    check_members(kernel, kernel.oops)


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_kasan_checks(toolchain):
    kernel = mock_kernel(toolchain, KASAN)
    check_members(kernel, kernel.kasan)
    cast, small = (report["member"] for report in explained(
        "".join(map(kernel.kasan, kernel.faults([("downcast", "small"), ("direct", "small")]))),
        "--vmlinux", kernel.vmlinux))
    assert cast["name"] == "struct rdma_wr.remote_addr"
    assert "struct rdma_wr (24 bytes) is laid over an object of 16 bytes" in cast["downcast"]
    assert "too small an allocation: struct peer (32 bytes)" in small["downcast"]


@pytest.mark.parametrize("pointer, words", [(-12, "ERR_PTR(-12)"), (0x100, "0x100"),
                                            (-16, "ERR_PTR(-16) or container_of(NULL)")])
def test_a_bad_pointer_that_is_not_null(pointer, words):
    kernel = mock_kernel()
    log = kernel.oops(*kernel.faults([("direct", pointer)]))
    assert (f"The access is to struct peer.port (offset 0x18), through `peer`, which is {words}."
            in words_of(log, "--vmlinux", kernel.vmlinux))


@pytest.mark.parametrize("printed", [0xdead000000000118, 0xdead000000000100], ids=["6.1", "5.10"])
def test_a_non_canonical_pointer_is_that_of_the_register(printed):
    kernel = mock_kernel()
    site = kernel.frame(kernel.faults([("direct", 0)])[0].code)
    log = (f"general protection fault, probably for non-canonical address {printed:#x}: 0000 [#1]\n"
           f"{task_line()}RIP: 0010:{site}\n"
           f"RDX: 0000000000000000 RSI: ffffffffc01f1241 RDI: dead000000000100\n{END}")
    assert "`peer`, which is 0xdead000000000100." in words_of(log, "--vmlinux", kernel.vmlinux)


def test_only_the_source_tells_which_cast_was_made():
    kernel = mock_kernel()
    unsourced = mock_kernel(f"{kernel.machine}-gcc-dwarf5", f"-fdebug-prefix-map={TESTS}=/gone")
    log = kernel.oops(*kernel.faults([("traceless_cast", 0)]))
    assert ("It may be to struct rdma_wr.remote_addr or struct ib_atomic_wr.remote_addr."
            in words_of(log, "--vmlinux", unsourced.vmlinux))
    assert ("is probably to struct ib_atomic_wr.remote_addr (offset 0x10), through a cast"
            in words_of(log, "--vmlinux", kernel.vmlinux))


def test_no_member_if_other_code_ran():
    kernel = mock_kernel("x86_64-gcc-dwarf5")
    log = kernel.oops(*kernel.faults([("direct", 0)]))
    for displacement, is_named in ("18", True), ("20", False):
        with_code = log.replace(END, f"Code: 90 90 <48> 8b 47 {displacement} c3\n{END}")
        words = words_of(with_code, "--vmlinux", kernel.vmlinux)
        assert ("peer.port" in words) == is_named
        assert ("another build: the trapping instruction uses offset 0x20" in words) != is_named
