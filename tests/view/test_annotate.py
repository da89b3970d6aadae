"""sonde annotate, against objdump and addr2line."""
import os
import random
import re
import shutil
from pathlib import Path

import pytest
from perfdata_builder import BRANCH_STACK, CALLCHAIN, KERNEL, PLAIN, USER, Recording, build_id_of
from support import (SONDE, TESTS, build, need, program_source, record, run, samples_by, sonde,
                     sonde_json)

BASE = 0x550000000000
ARM = "aarch64-linux-gnu-"
# A recording that a test puts together is a stranger's.
SOURCES = "--source-dir", TESTS


def objdump(program, function, prefix=""):
    """{address: text}, without the padding after the function."""
    need(prefix + "objdump")
    text = run(prefix + "objdump", f"--disassemble={function}", "--no-show-raw-insn",
               program).stdout
    return {int(address, 16): rest
            for address, rest in re.findall(r"^ +([0-9a-f]+):\t(.*)", text, re.M)}


def addr2line(program, addresses, prefix=""):
    """{address: [(function, line)]}, innermost first."""
    text = run(prefix + "addr2line", "-aife", program, *map(hex, addresses)).stdout
    frames = {}
    for block in text.split("0x0")[1:]:
        address, *lines = block.splitlines()
        frames[int(address, 16)] = [(function, int(re.search(r":(\d+)", position)[1]))
                                    for function, position in zip(lines[::2], lines[1::2])]
    return frames


def sample(program, counts, arch="x86_64", chains=()):
    recording = Recording(arch=arch)
    recording.comm(7, "app")
    recording.map_program(7, program, BASE)
    for chain in [[address] for address, n in counts.items() for _ in range(n)] + list(chains):
        recording.sample(7, BASE + chain[0], chain=[USER, *(BASE + at for at in chain)])
    recording.write()


def sample_all(program, function="work"):
    sample(program, dict.fromkeys(objdump(program, function), 1))


def instructions(*arguments):
    function, = sonde_json("annotate", *arguments)["functions"]
    return {int(entry["address"], 16): entry for entry in function["instructions"]}


def build_copy(*flags, compiler=None):
    for name in "annotated.c", "spin.h":
        shutil.copy(program_source(name), name)
        os.utime(name, (10**9, 10**9))
    return build(Path("annotated.c").resolve(), *flags, compiler=compiler)


@pytest.mark.parametrize("prefix, arch", [("", "x86_64"), (ARM, "aarch64")])
def test_agrees_with_objdump_and_addr2line(prefix, arch):
    program = build("annotated.c", compiler=prefix + "gcc")
    expected = objdump(program, "work", prefix)
    counts = {address: random.Random(address).randrange(4) for address in expected}
    sample(program, counts, arch)
    ours = instructions("work")
    assert {address: entry["samples"] for address, entry in ours.items()} == counts
    frames = addr2line(program, expected, prefix)
    for address, text in expected.items():
        entry = ours[address]
        assert [(f["function"], f["line"]) for f in entry["frames"]] == frames[address]
        if target := re.match(r"(?!adr)\S+\s+(?:\w+, )*([0-9a-f]+) <(.*)>", text):
            assert (entry["target"], entry["target_name"]) == ("0x" + target[1], target[2])
            mnemonic = entry["text"].split()[0].replace(".hs", ".cs").replace(".lo", ".cc")
            assert mnemonic == text.split()[0]
        elif not re.search("nop|xchg", text):
            assert "target" not in entry
            assert entry["text"][:3] == text[:3].replace("\t", " "), text
    assert {"neighbour", "strtod@plt"} <= {entry.get("target_name") for entry in ours.values()}


def test_inlined_code_counts_at_its_call_and_in_its_own_source():
    program = build("annotated.c")
    frames = addr2line(program, objdump(program, "work"))
    inlined = next(address for address in frames if frames[address][0][0] == "scramble")
    sample(program, {inlined: 3, min(frames): 1})
    result = sonde("annotate", "work", *SOURCES)
    assert result.stderr == ""
    assert re.search(r"75\.00% +\d+ +sum \+= scramble", result.stdout)
    assert re.search(r"scramble \(inlined\).*annotated.c\n(.*\n)* 75\.00% +\d+ +return value \*",
                     result.stdout)
    assert re.search(rf"\(scramble, inlined at annotated.c:\d+\).*\n 75\.00% .* {inlined:x} ",
                     result.stdout)
    by_inlined_name = sonde("annotate", "scramble", *SOURCES)
    assert by_inlined_name.stdout == result.stdout and "was inlined" in by_inlined_name.stderr
    assert sonde("annotate", *SOURCES).stdout == result.stdout


def test_a_call_has_the_samples_of_its_callee():
    program = build("annotated.c")
    code = objdump(program, "work")
    call = next(address for address in code if "<neighbour>" in code[address])
    sample(program, {}, chains=[[min(objdump(program, "neighbour")), call + 5]] * 4)
    assert {address: entry["call_samples"] for address, entry in instructions("work").items()
            if entry["call_samples"] or entry["samples"]} == {call: 4}


def test_names_calls_through_the_global_offset_table():
    sample_all(build("annotated.c", "-fno-plt"))
    assert re.search(r"call +\*0x\w+\(%rip\)  <strtod>", sonde("annotate").stdout)
    assert re.search(r"call .*\[rip\+.* <strtod>", sonde("annotate", "-M", "intel").stdout)


def test_warns_of_a_source_newer_than_the_binary():
    program = build_copy()
    sample_all(program)
    assert sonde("annotate", "--source-dir", ".").stderr == ""
    os.utime("annotated.c", (program.stat().st_mtime + 5,) * 2)
    assert "annotated.c is newer than annotated" in sonde("annotate", "--source-dir", ".").stderr


def test_a_checksum_outranks_the_time():
    program = build_copy("-gdwarf-5", compiler="clang")
    sample_all(program)
    os.utime("annotated.c", (program.stat().st_mtime + 5,) * 2)
    assert sonde("annotate").stderr == ""
    source = Path("annotated.c")
    source.write_text(source.read_text().replace("turn++", "turn++\x1b[2J"))
    os.utime(source, (10**9, 10**9))
    result = sonde("annotate", "--source-dir", ".")
    assert "annotated.c fails the checksum" in result.stderr
    assert "\x1b" not in result.stdout and r"turn++\x1b[2J" in result.stdout


def test_finds_moved_source_under_symfs():
    sample_all(build_copy())
    moved = Path("root", *Path.cwd().parts[1:])
    moved.mkdir(parents=True)
    shutil.move("annotated.c", moved)
    result = sonde("annotate")
    assert "no source" in result.stderr and "annotated.c:" in result.stdout
    assert "sum += scramble" in sonde("annotate", "--symfs", "root").stdout


def test_says_what_is_missing():
    program = build("annotated.c", "-g0")
    sample_all(program)
    result = sonde("annotate", "work")
    assert "build it with -g" in result.stderr and "<neighbour>" in result.stdout
    assert "did you mean 'work'" in sonde("annotate", "WOR", status=1).stderr
    program.unlink()
    assert "no instructions: no file of the recorded annotated" in sonde("annotate").stderr


@pytest.mark.parametrize("prefix, arch", [("", "x86_64"), (ARM, "aarch64")])
def test_random_code_loses_no_sample(prefix, arch):
    noise = ",".join(map(str, random.Random(1).randbytes(20000)))
    Path("noise.s").write_text(f".globl _start\n.type _start,%function\n_start: .byte {noise}\n"
                               ".size _start,.-_start\n")
    program = build(Path("noise.s").resolve(), "-nostdlib", "-g0", compiler=prefix + "gcc")
    start = int(re.search(r"(\w+) T _start", run(prefix + "nm", program).stdout)[1], 16)
    sample(program, {start + at: 1 for at in range(0, 20000, 500)}, arch)
    assert sum(entry["samples"] for entry in instructions().values()) == 40
    folded, whole = sonde("annotate").stdout, sonde("annotate", "--all").stdout
    assert "--all shows them" in folded and "--all shows them" not in whole
    assert folded.count("2.50%") == whole.count("2.50%") == 40


def test_a_real_recording_and_its_archive():
    program = build_copy()
    record("--", program, 100)
    counted = sum(entry["samples"] for entry in instructions("work").values())
    assert counted == samples_by("symbol")["work"]
    before = sonde("annotate", "work").stdout
    sonde("archive", "--sources", "-o", "run.sonde")
    for path in program, "annotated.c":
        os.unlink(path)
    shutil.rmtree("cache")
    assert sonde("annotate", "work", "-i", "run.sonde").stdout == before


def test_other_commands_do_not_load_the_disassemblers():
    need("ldd")
    libraries = run("ldd", SONDE).stdout
    assert "libc.so" in libraries and not re.search("Zydis|capstone", libraries)


def test_a_kernel_module_names_calls_by_their_relocations():
    """Its calls are not linked yet: read as they stand, each goes to the next instruction."""
    code = build("annotated.c", "-c", "-fno-pic", "-fno-reorder-functions", output="part.o")
    module = Path("fake.ko").resolve()
    run("ld", "-r", "--build-id", code, "-o", module)
    start = 0xffffffffc0000000
    recording = Recording()
    recording.mmap(-1, start, 0x4000, str(module), build_id=build_id_of(module))
    address = start + min(objdump(module, "work"))
    recording.sample(7, address, chain=[KERNEL, address], in_kernel=True)
    recording.write()
    calls = [entry for entry in instructions("work").values() if entry["text"].startswith("call")]
    assert [(call.get("target_name"), call.get("target")) for call in calls] == [
        ("strtod", None), ("neighbour", None)]


def test_branch_stacks_tell_how_often_a_jump_is_taken():
    Path("loop.s").write_text(".globl _start\n.type _start,%function\n"
                              "_start: dec %eax\njnz _start\njmp _start\n.size _start,.-_start\n")
    program = build(Path("loop.s").resolve(), "-nostdlib", "-g0")
    head, jump, last = (BASE + address for address in objdump(program, "_start"))
    recording = Recording(PLAIN & ~CALLCHAIN | BRANCH_STACK, branch_type=0b1001)
    recording.map_program(7, program, BASE)
    recording.sample(7, head, branches=[(jump, head, 0)] * 3 + [(last, head, 0)] * 2)
    recording.write()
    assert re.search(r"jne .*taken 75.0% of 4$", sonde("annotate").stdout, re.M)
    assert [instructions()[jump - BASE][key] for key in ("taken", "runs")] == [3, 4]
