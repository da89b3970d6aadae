"""Unwinding, beside gdb and libgcc, for x86-64 and arm64."""
import os
import platform
import re
from typing import NamedTuple

import pytest

from naming import (TRUNCATED, assert_agrees_with_gdb, by_perf, by_sonde, either_recorder, frames,
                    function_ranges, need_linker, notes, symbols)
from perfdata_builder import (ARM64_REGISTERS, PLAIN, REGS_USER, STACK_USER, X86_64_REGISTERS,
                              Recording, build_id_of)
from support import build, perf_record, run, single_stepping_qemu, sonde

ARM64_COMPILER = "aarch64-linux-gnu-gcc"
ARM64_ROOT = "/usr/aarch64-linux-gnu"
ASSEMBLY = "asm_with_frame", "asm_leaf"


@pytest.mark.parametrize("recorder,command", [
    (by_sonde, "gcc"), (by_perf, "gcc"), (by_sonde, "gcc -O0"), (by_sonde, "gcc -static"),
    (by_sonde, "clang -fuse-ld=lld"),
])
def test_stacks_agree_with_gdb(recorder, command):
    compiler, *flags = command.split()
    need_linker(flags)
    program = build("names_stacks.c", *flags, compiler=compiler)
    counts = frames(recorder(program))
    assert_agrees_with_gdb(counts, program)
    faulted, = {tuple(symbols(stack)[1:]) for stack in counts
                if stack[0].symbol == "burn" and "on_fault" in symbols(stack)}
    at = faulted.index("faults_at_entry")
    assert faulted[at + 1:at + 4] == ("never_returns", "ends_in_a_call", "main")


def test_small_dump_is_marked_and_told():
    counts = frames(perf_record("-N", "-e", "cpu-clock:u", "--call-graph", "dwarf,1024", "--",
                                build("names_stacks.c")))
    deep = [symbols(stack) for stack in counts if symbols(stack)[:2] == ["burn", "recursive"]]
    assert deep and all(set(names[1:-1]) == {"recursive"} and names[-1] == TRUNCATED
                        for names in deep)
    assert "deeper than the 1024 bytes copied" in notes()


@either_recorder
def test_32_bit_program(recorder):
    with open("old.c", "w") as source:
        source.write("""
            __attribute__((noipa)) void burn(void) { for (volatile int i = 0; i < 1 << 24; i++); }
            __attribute__((noipa)) void outer(void) { burn(); burn(); __asm__(""); }
            void _start(void) { outer(); __asm__("int $0x80" : : "a"(1), "b"(0)); }""")
    if platform.machine() != "x86_64":
        pytest.skip("not on x86-64")
    program = build(os.path.abspath("old.c"), "-m32", "-nostdlib", "-static")
    if run("sh", "-c", program, status=None).returncode:
        pytest.skip("this kernel runs no 32-bit programs")
    hottest = frames(recorder(program)).most_common(1)[0][0]
    assert symbols(hottest)[:3] == ["burn", "outer", "_start"]


class Captured(NamedTuple):
    registers: list
    stack: bytes
    callers: list  # as libgcc finds them, from the sampled address outwards


def map_trampoline(recording, address):
    """The emulator's signal trampoline is in no file, so this stands in for the kernel's vDSO."""
    with open("vdso.S", "w") as source:
        source.write("nop\n.globl __kernel_rt_sigreturn\n__kernel_rt_sigreturn:\n"
                     "mov x8, 139\nsvc 0\n.size __kernel_rt_sigreturn, 8\n")
    vdso = build(os.path.abspath("vdso.S"), "-shared", "-nostdlib", compiler=ARM64_COMPILER)
    offset = dict(function_ranges(vdso))["__kernel_rt_sigreturn"].start
    recording.mmap(7, address - 4, 12, str(vdso), offset - 4, build_id_of(vdso))
    return offset


def capture(arch, *command):
    """Writes perf.data from what names_capture.c prints, and returns its samples."""
    mask, pc_at = (ARM64_REGISTERS, 32) if arch == "aarch64" else (X86_64_REGISTERS, 8)
    output = run(*command).stdout
    recording = Recording(PLAIN | REGS_USER | STACK_USER, arch, registers=mask, stack_size=12288)
    recording.comm(7, "capture")
    mappings = []
    for start, end, offset, path in re.findall(r"^map (\w+)-(\w+) ..x. (\w+) \S+ \d+ *(.*)",
                                               output, re.M):
        start, end, offset = (int(number, 16) for number in (start, end, offset))
        mappings.append((range(start, end), offset, path))
        recording.mmap(7, start, end - start, path or "//anon", offset,
                       build_id_of(path) if path.startswith("/") else None)
    samples = []
    for line in re.findall("^sample(.*)", output, re.M):
        registers, stack, callers = line.split(";")
        registers = [int(word, 16) for word in registers.split()][:bin(mask).count("1")]
        callers = [int(word, 16) for word in callers.split()]
        pc = registers[pc_at]
        # The first sample is of the handler itself, which has gone on by a call since.
        if not samples:
            callers = [pc, *callers[2:]]
        elif callers:
            callers = callers[callers.index(pc):]
        if any(pc in place and path.startswith("/") for place, _, path in mappings):
            if not samples and arch == "aarch64":
                callers[1] = map_trampoline(recording, callers[1])
            samples.append(Captured(registers, bytes.fromhex(stack), callers))
            recording.sample(7, pc, registers=registers, stack=samples[-1].stack)
    recording.write()
    return samples


def unwound():
    """Each sample's (offset, symbol) pairs, in order."""
    text = sonde("script", "-F", "ip,sym", "--no-inline").stdout
    return [[(int(offset, 16), name) for offset, name in re.findall(r"\t *(\w+) (.*)", sample)]
            for sample in text.strip("\n").split("\n\n")]


def assert_whole_and_right(samples, stacks):
    """
    libgcc stops at code without CFI, so its callers must be the start of ours. The rest must be
    one of the program's paths.
    """
    assert len(samples) == len(stacks) > 100
    for sample, stack in zip(samples, stacks):
        names = [name for _, name in stack]
        if names[0] == "sample_work":
            continue  # the compiler gives no CFI for its push of the flags
        assert len(stack) >= len(sample.callers), names
        assert all((address - offset) % 4096 <= 1
                   for address, (offset, _) in zip(sample.callers, stack)), names
        assert names[-1] == "_start" and "main" in names, names
        for callee, caller in zip(names, names[1:]):
            assert caller in CALLERS.get(callee, caller), names


CALLERS = {
    "asm_with_frame": ["through_assembly"], "asm_leaf": ["through_assembly"],
    "leaf": ["asm_with_frame", "compare"], "through_assembly": ["work"], "through_libc": ["work"],
    "work": ["sample_work"], "sample_work": ["main"], "qsort@plt": ["through_libc"],
}


@pytest.mark.parametrize("flags", [
    "-fuse-ld=bfd -Wl,-z,lazy", "-fuse-ld=bfd -fcf-protection -Wl,-z,ibtplt,-z,now",
    "-fuse-ld=lld -Wl,-z,lazy", "-fuse-ld=mold -Wl,-z,lazy",
    "-fuse-ld=gold -fno-omit-frame-pointer",
])
def test_every_instruction_on_x86_64(flags):
    if platform.machine() != "x86_64":
        pytest.skip("not on x86-64")
    need_linker([flags])
    samples = capture("x86_64", build("names_capture.c", *flags.split()))
    stacks = unwound()
    assert {"qsort@plt", *ASSEMBLY} <= {stack[0][1] for stack in stacks}
    assert_whole_and_right(samples, stacks)


def capture_arm64(variable, *flags):
    qemu = single_stepping_qemu()
    program = build("names_capture.c", *flags, compiler=ARM64_COMPILER)
    return capture("aarch64", *qemu, "-cpu", "max,pauth-impdef=on",
                   "-E", variable, "-L", ARM64_ROOT, program)


def test_arm64_lazy_binding():
    """The resolver's CFI is 16 bytes short, which misleads libgcc too."""
    capture_arm64("LD_BIND_NOT=1", "-Wl,-z,lazy")
    below = [[name for _, name in stack] for stack in unwound()
             if len(stack) > 2 and stack[1][1].startswith(("ld-linux", "_dl_"))]
    assert below and all("main" in names for names in below)


@pytest.mark.parametrize("flags", [
    "-mbranch-protection=none", "-mbranch-protection=pac-ret",
    "-mbranch-protection=pac-ret+leaf+b-key -static", "-O0 -mbranch-protection=standard",
])
def test_arm64(flags):
    samples = capture_arm64("LD_BIND_NOW=1", *flags.split())
    stacks = unwound()
    # Only the program's own code tells: since Debian 13, the C library signs in any case.
    is_signed = any(sample.registers[30] >> 48 for sample, stack in zip(samples, stacks)
                    if stack[0][1] in ("work", "through_libc", "through_assembly"))
    assert is_signed == ("none" not in flags)
    assert stacks[0][1][1] == "__kernel_rt_sigreturn"
    assert_whole_and_right(samples, stacks)
