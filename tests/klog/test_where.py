"""`sonde where`, on programs and on a kernel's frames, against gdb and addr2line."""
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from marked_lines import position, positions
from mock_kernel import MARKS, RELEASE, TOOLCHAINS, mock_kernel
from naming import function_ranges
from support import SONDE, build, need, program_source, run, sonde, sonde_json


def places(*arguments, **options):
    return sonde_json("where", *arguments, **options)["places"]


def lines(*items):
    return "".join(f"{item}\n" for item in items)


def program(*flags):
    return build("dwarf_main.c", program_source("dwarf_sum.c"), *flags)


def instructions(file, *functions):
    """(function, offset, address) of each."""
    need("objdump")
    ranges = [(name, body) for name, body in function_ranges(file) if name in functions]
    listing = run("objdump", "-d", "--no-show-raw-insn", file).stdout
    addresses = [int(word, 16) for word in re.findall(r"^ +(\w+):\t", listing, re.M)]
    return [(name, address - body.start, address) for address in addresses
            for name, body in ranges if address in body]


@pytest.mark.parametrize("flags", ["-no-pie -gdwarf-4", "-pie", "-shared -fPIC"])
def test_every_instruction_agrees_with_addr2line(flags):
    need("addr2line")
    file = program(*flags.split())
    asked = instructions(file, "main", "with_cold_part", "with_cold_part.cold", "sum_samples")
    addresses = lines(*(hex(address) for _, _, address in asked))
    answers = run("addr2line", "-ais", "-e", file, input=addresses).stdout
    expected = [[(name, int(line)) for name, line in re.findall(r"^(.*):(\d+)", answer, re.M)]
                for answer in re.split(r"^0x\w+\n", answers, flags=re.M)[1:]]
    assert max(map(len, expected)) >= 3
    by_address = places(file, input=addresses)
    by_symbol = places(file, input=lines(*(f"{name}+{offset:#x}" for name, offset, _ in asked)))
    assert [positions(place["frames"]) for place in by_address] == expected
    assert [positions(place["frames"]) for place in by_symbol] == expected
    assert [(place["symbol"].replace("sum_alias", "sum_samples"), int(place["offset"], 16),
             int(place["address"], 16)) for place in by_address] == asked


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_a_frame_after_a_call_shows_the_call(toolchain):
    kernel = mock_kernel(toolchain)
    names = "returning", "ending", "starting"
    options = "--vmlinux", kernel.vmlinux, "--modules", kernel.module, "--release", RELEASE
    for module in None, "mock":
        found = places(*options, *(kernel.call_in(name, module) for name in names))
        assert [position(place["location"]) for place in found] == [MARKS[name] for name in names]
        assert positions(found[0]["frames"]) == [MARKS["returning"], MARKS["returning caller"]]
        assert all(place["is_return_address"] for place in found)


def test_other_frames_agree_with_gdb_list():
    need("gdb")
    kernel = mock_kernel()
    faults = kernel.faults([("direct", 0), ("chained", "zeroes"), ("after_call", "zeroes")])
    frames = [kernel.frame(fault.code, "mock") for fault in faults]
    commands = [f"-ex=list *({frame.split('/')[0]})" for frame in frames]
    # The linked copy: in a module, gdb 16 mixes up the sections, which all start at 0.
    listed = run("gdb", "-nx", "-batch", *commands, kernel.vmlinux).stdout
    expected = [(Path(file).name, int(line))
                for file, line in re.findall(r" is in \w+ \((.*):(\d+)\)", listed)]
    asked = [f"RIP: 0010:{frame}" for frame in frames]
    assert [position(place["location"]) for place in places(kernel.module, *asked)] == expected
    # No call comes before this one, so it needs no RIP to be taken as it is.
    [place] = places(kernel.module, frames[1])
    assert (position(place["location"]), place["is_return_address"]) == (expected[1], False)


def test_exact_and_return_overrule_the_form():
    kernel = mock_kernel()
    frame = kernel.call_in("returning")
    typed = frame.split("/")[0]
    call, after = MARKS["returning"], (MARKS["returning"][0], MARKS["returning caller"][1] + 1)
    for arguments, expected in [([frame], call), ([frame, "--exact"], after), ([typed], after),
                                ([typed, "--return"], call)]:
        assert position(places(kernel.vmlinux, *arguments)[0]["location"]) == expected


def test_the_text_has_the_inlined_calls_and_the_source():
    kernel = mock_kernel()
    frame = kernel.call_in("returning", "mock")
    result = sonde("where", "--modules", kernel.module, *frame.split())
    line = MARKS["returning"][1]
    assert result.stdout.splitlines()[:3] == [
        f"{frame} (the call that returns here)",
        f"  warn_inline at {program_source('mock_module.c')}:{line}",
        f"  inlined into returning at {program_source('mock_module.c')}:"
        f"{MARKS['returning caller'][1]}"]
    assert f"> {line}      warn(); /* mark: returning */" in result.stdout
    assert "probably the right build" in result.stderr
    assert "mark" not in sonde("where", "--brief", kernel.module, frame).stdout


def test_a_typed_place_in_a_module():
    for question in "returning+0x0 [mock]", "returning [mock]", "RIP: 0010:returning+0x0 [mock]":
        [place] = places("--modules", mock_kernel().module, question)
        assert (place["module"], place["frames"][-1]["function"]) == ("mock", "returning")


def test_a_pasted_trace():
    kernel = mock_kernel()
    first, second = kernel.call_in("returning", "mock"), kernel.call_in("starting", "mock")
    text = (f"> [  12.500000] Call Trace:\r\n> [  12.500001]  ? {first}\r\n\r\n"
            f"Dec  1 10:00:00 host kernel: {second}")
    result = sonde("where", "--modules", kernel.module, "--brief", input="\ufeff" + text)
    assert re.findall(r"^\S.*\]", result.stdout, re.M) == [f"? {first}", second]
    assert "1 line has no frame" in result.stderr


def test_a_program_that_asks_gets_each_answer_at_once():
    with subprocess.Popen([SONDE, "where", "--brief", program()], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as child:
        print("complain", file=child.stdin, flush=True)
        assert " complain+0x0" in child.stdout.readline()
        assert "dwarf_main.c:" in child.stdout.readline()


def test_cpp_names_mangled_or_not():
    file = build("dwarf_classes.cpp")
    mangled, body = next(each for each in function_ranges(file) if each[0].startswith("_ZN"))
    [by_address] = places(file, hex(body.start))
    assert "::" in by_address["symbol"]
    for name in mangled, by_address["symbol"]:
        assert places(file, name)[0]["frames"] == by_address["frames"]


def test_namesakes_are_all_shown():
    [place] = places(mock_kernel().vmlinux, "equal_twin+4", status=1)
    assert not place["location"] and "ambiguous" in place["problem"]
    assert {position(chain[0])[0] for chain in place["rivals"]} == {
        "mock_module.c", "mock_module_twins.c"}


@pytest.mark.parametrize("question, problem", [
    ("nowhere+0x4", "no function of this name"), ("complain+0x4000", "past the function's end"),
    ("0x7fff00000000", "no code at this address")])
def test_what_has_no_answer_says_why(question, problem):
    bad, good = places(program(), question, "complain", status=1)
    assert problem in bad["problem"] and not bad["location"] and good["location"]


def test_without_debug_data():
    text = sonde("where", program("-g0"), "complain+1", status=1).stdout
    assert "complain+0x1" in text and "build it with -g" in text


def test_an_address_in_a_module_is_an_offset_in_its_text():
    module = mock_kernel().module
    file, line = run("addr2line", "-s", "-e", module, "0x20").stdout.split()[0].split(":")
    assert position(places(module, "0x20")[0]["location"]) == (file, int(line))
    for arguments in [module, "0xffffffffc0001020"], ["--modules", module, "0x20 [mock]"]:
        [place] = places(*arguments, status=1)
        assert "SYMBOL+OFFSET" in place["problem"] and not place["location"]


def test_a_kernel_address_warns_of_kaslr():
    kernel = mock_kernel()
    result = sonde("where", "--vmlinux", kernel.vmlinux, hex(kernel.addresses("direct")[0]))
    assert " direct+0x0" in result.stdout and "Kernel Offset" in result.stderr


@pytest.mark.parametrize("arguments, status, message", [
    (["./missing", "main"], 1, "./missing: No such file"),
    (["missing.ko", "main"], 1, "missing.ko: No such file"),
    (["notes.txt", "main"], 1, "notes.txt"),
    (["two words"], 2, "two words"),
    (["--vmlinux", "missing", "main"], 1, "--vmlinux missing: No such file"),
    ([], 1, "no frame, symbol or address")])
def test_wrong_input(arguments, status, message):
    Path("notes.txt").write_text("text\n")
    result = sonde("where", *arguments, input="", status=status)
    assert message in result.stderr and not result.stdout


def test_damaged_questions_never_crash():
    kernel = mock_kernel()
    chance = random.Random(1)
    samples = kernel.call_in("returning", "mock"), "<direct+12>", "0x401000 [mock]", "a::b+0x1"
    text = bytearray(lines(*samples * 200).encode())
    for _ in range(1500):
        text[chance.randrange(len(text))] = chance.choice(b"+/[]<> 0fx?\0\x1b\xff")
    shutil.copy(kernel.module, "mock.ko")
    for arguments in ["mock.ko"], [kernel.vmlinux], ["--vmlinux", kernel.vmlinux, "--modules", "."]:
        result = sonde("where", *arguments, input=bytes(text), text=False, status=1)
        assert result.stdout and b"\x1b" not in result.stdout + result.stderr


def test_a_function_that_exists_only_as_a_clone_is_found_by_its_own_name():
    Path("clone.c").write_text("""int twice(int n) __asm__("twice.isra.0");
        int twice(int n) { return 2 * n; }
        int half(int n) { return n / 2; }
        int other_half(int n) __asm__("half.constprop.0");
        int other_half(int n) { return n >> 1; }""")
    run("gcc", "-g", "-c", "clone.c")
    assert [place["location"]["line"] for place in places("clone.o", "twice", "half")] == [2, 3]
