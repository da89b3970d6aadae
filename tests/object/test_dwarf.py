"""The DWARF reader against llvm-symbolizer, on what real compilers and linkers make."""

import hashlib
import itertools
import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple, Sequence

import pytest

from support import BUILD, program_source

TOOL = BUILD / "tests" / "dwarf_frames"
C_SOURCES = ("dwarf_main.c", "dwarf_sum.c")
CPP_SOURCES = ("dwarf_classes.cpp",)
BARE = "-nostdlib -fuse-ld=lld -Wl,-e,main"


class Frame(NamedTuple):
    function: str
    file: str
    line: int
    discriminator: int
    function_line: int


Stacks = list[list[Frame]]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


def run(*command: str, stdin: str = "") -> "subprocess.CompletedProcess[str]":
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result


def build(command: str, sources: Sequence[str] = C_SOURCES, output: str = "program") -> str:
    compiler, *flags = command.split()
    for linker in re.findall(r"-fuse-ld=(\w+)", command):
        if not shutil.which(f"ld.{linker}"):
            pytest.skip(f"{linker} is not installed")
    run(compiler, "-g", "-O2", *flags, *(program_source(name) for name in sources), "-o", output)
    return output


def instructions(program: str) -> list[int]:
    listing = run("llvm-objdump", "-d", "--no-show-raw-insn", program).stdout
    return [int(address, 16) for address in re.findall(r"^ +([0-9a-f]+):", listing, re.M)]


def functions(program: str) -> dict[str, range]:
    rows = (line.split() for line in run("llvm-nm", "-S", program).stdout.splitlines())
    return {
        row[3]: range(int(row[0], 16), int(row[0], 16) + int(row[1], 16))
        for row in rows
        if len(row) == 4 and row[2] in "tTW"
    }


def sample(program: str, count: int) -> list[int]:
    bodies = [body for body in functions(program).values() if body]
    chance = random.Random(1)
    return [chance.choice(body) for body in chance.choices(bodies, k=count)]


def ask(program: str, queries: Sequence[str], *ahead: str) -> tuple[list[str], str]:
    result = run(str(TOOL), program, *ahead, stdin="".join(f"{query}\n" for query in queries))
    return result.stdout.splitlines(), result.stderr


def parse_frame(text: str) -> Frame:
    function, file, *numbers = text.rsplit("|", 4)
    return Frame(function, file and os.path.normpath(file), *map(int, numbers))


def stacks(program: str, addresses: Sequence[int], problem: str = "") -> Stacks:
    queries = [hex(address) for address in addresses]
    answers, reported = ask(program, queries)
    assert ask(program, queries, "frames") == (answers, reported)
    assert problem in reported if problem else not reported
    return [[parse_frame(text) for text in answer.split("\t") if text] for answer in answers]


def reference_stacks(program: str, addresses: Sequence[int]) -> Stacks:
    # Without a symbol table, every name that llvm-symbolizer gives comes from DWARF.
    run("llvm-objcopy", "--strip-all", "--keep-section=.debug*", program, "reference")
    queries = "".join(f"{address:#x}\n" for address in addresses)
    output = run(
        "llvm-symbolizer", "--output-style=JSON", "--no-demangle", "-e", "reference", stdin=queries
    )
    return [
        [
            Frame(
                frame["FunctionName"],
                frame["FileName"] and os.path.normpath(frame["FileName"]),
                frame["Line"],
                frame["Discriminator"],
                frame["StartLine"],
            )
            for frame in json.loads(line)["Symbol"]
            if frame["FileName"] or frame["StartLine"]
        ]
        for line in output.stdout.splitlines()
    ]


def assert_same(addresses: Sequence[int], found: Stacks, expected: Stacks) -> None:
    assert len(found) == len(expected) == len(addresses)
    for address, ours, theirs in zip(addresses, found, expected):
        assert ours == theirs, hex(address)
    assert any(len(stack) > 1 and all(frame.function for frame in stack) for stack in found)


def check(program: str, like: str = "", addresses: Sequence[int] = ()) -> None:
    """`like` has the same code, with debug data in a form that the reference can read."""
    addresses = addresses or instructions(like or program)
    assert_same(addresses, stacks(program, addresses), reference_stacks(like or program, addresses))


def innermost_lines(found: Stacks) -> list[tuple[str, int]]:
    return [(stack[0].file, stack[0].line) if stack else ("", 0) for stack in found]


@pytest.mark.parametrize(
    "command",
    [
        "gcc -gdwarf-2",
        "gcc -gdwarf-3",
        "gcc -gdwarf-4",
        "gcc -gdwarf-5",
        "gcc -O0 -no-pie",
        "gcc -gdwarf-4 -gdwarf64",
        "gcc -gdwarf-5 -gdwarf64 -gno-as-loc-support",
        "gcc -flto",
        "gcc -fuse-ld=mold",
        "clang -gdwarf-2",
        "clang -gdwarf-4 -ffunction-sections",
        "clang -gdwarf-5 -ffunction-sections",
        "clang -gdwarf-5 -gdwarf64",
        "clang -flto -fuse-ld=lld",
        f"clang --target=aarch64-linux-gnu {BARE}",
        f"clang --target=aarch64_be-linux-gnu {BARE}",
        f"clang --target=i386-linux-gnu -gdwarf-4 -ffunction-sections {BARE}",
        f"clang --target=powerpc-linux-gnu -gdwarf-5 {BARE}",
    ],
)
def test_c(command: str) -> None:
    check(build(command))


@pytest.mark.parametrize("command", ["g++", "g++ -gdwarf-4", "g++ -flto", "clang++ -std=c++17"])
def test_cpp(command: str) -> None:
    check(build(command, CPP_SOURCES))


def lines_of_all_bytes(program: str, *ahead: str) -> tuple[list[str], str]:
    code = instructions(program)
    return ask(program, [f"line {address:#x}" for address in range(code[0], code[-1] + 16)], *ahead)


@pytest.mark.parametrize(
    "command",
    [
        "gcc -gdwarf-4",
        "gcc -gdwarf-5 -flto",
        "gcc -gdwarf-5 -ffile-prefix-map=/=./",
        "gcc -gdwarf-5 -ffunction-sections -fuse-ld=gold -Wl,--gc-sections,--icf=all",
        "clang -gdwarf-5",
        "clang -gdwarf-5 -gdwarf-aranges",
    ],
)
def test_lines_read_ahead_are_those_of_the_units(command: str) -> None:
    Path("gap.c").write_text("int a(int x) { return x + 1; }\n"
                             "__attribute__((nodebug)) int b(int x) { return x * 7; }\n"
                             "int c(int x) { return x - 9; }\n")
    program = build(f"{command} -gz gap.c")
    expected = lines_of_all_bytes(program)
    assert any(expected[0]) and lines_of_all_bytes(program, "lines") == expected


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
@pytest.mark.parametrize("order", [1, -1])
def test_lines_read_ahead_where_units_share_a_function(linker: str, order: int) -> None:
    """Each unit starts with the same inline function, and clang's is not in .debug_aranges."""
    Path("same.h").write_text("[[gnu::noinline]] inline int same(int x) { return x * 3; }\n")
    objects = []
    for name, compiler in ("a", "g++"), ("b", "clang++"), ("main", "g++"):
        Path(f"{name}.cpp").write_text(f'#include "same.h"\nint (*{name}_uses)(int) = same;\n'
                                       f"int {name}(int x, char **) {{\nreturn same(x) + 1; }}\n")
        run(compiler, "-c", "-gdwarf-5", "-ffunction-sections", f"{name}.cpp")
        objects.append(f"{name}.o")
    run("g++", "-gz", f"-fuse-ld={linker}", *objects[::order], "-o", "program")
    expected = lines_of_all_bytes("program")
    assert any(expected[0]) and lines_of_all_bytes("program", "lines") == expected


def test_lines_need_no_compressed_units() -> None:
    program = build("gcc -gdwarf-5 -gz")
    queries = [f"line {address:#x}" for address in functions(program)["main"]]
    expected = ask(program, queries)
    sections = run("readelf", "-SW", program).stdout
    with open(program, "r+b") as file:
        file.seek(int(re.findall(r"\.debug_info +PROGBITS +\w+ (\w+)", sections)[0], 16) + 24)
        file.write(bytes(16))
    assert not any(ask(program, queries)[0])
    assert all(expected[0]) and ask(program, queries, "lines") == expected


def test_rust() -> None:
    Path("main.rs").write_text(
        'fn main() { println!("{}", std::env::args().map(|a| a.len()).sum::<usize>()); }'
    )
    run("rustc", "-g", "-O", "main.rs", "-o", "program")
    check("program", addresses=sample("program", 2000))


def test_go() -> None:
    Path("main.go").write_text('package main\nfunc main() { println("hello") }\n')
    run("go", "build", "-o", "program", "main.go")
    run("objcopy", "--decompress-debug-sections", "program", "inflated")
    # The first bytes of Go's wrappers have no row in the line table, so they are not looked up.
    addresses = sample("program", 2000)
    has_row = [not stack or stack[0].file for stack in reference_stacks("inflated", addresses)]
    assert sum(map(bool, has_row)) > 0.99 * len(addresses)
    check("program", like="inflated", addresses=list(itertools.compress(addresses, has_row)))


@pytest.mark.parametrize("installed", ["/usr/bin/python3", "/lib/x86_64-linux-gnu/libc.so.6"])
def test_distribution_debug_file(installed: str) -> None:
    notes = run("readelf", "-n", installed).stdout if Path(installed).exists() else ""
    build_id = re.search(r"Build ID: (..)(\w+)", notes)
    debug_file = build_id and f"/usr/lib/debug/.build-id/{build_id[1]}/{build_id[2]}.debug"
    if not debug_file or not Path(debug_file).exists():
        pytest.skip(f"no debug file for {installed}")
    if ".gnu_debugaltlink" in run("readelf", "-SW", debug_file).stdout:
        pytest.skip("llvm-symbolizer cannot read dwz files")
    addresses = sample(debug_file, 2000)

    # Under a relative build directory, LLVM 14 puts that directory into a path twice.
    def with_base_names(found: Stacks) -> Stacks:
        return [[f._replace(file=os.path.basename(f.file)) for f in stack] for stack in found]

    assert_same(
        addresses,
        with_base_names(stacks(debug_file, addresses)),
        with_base_names(reference_stacks(debug_file, addresses)),
    )


@pytest.mark.parametrize(
    "option",
    [
        "--compress-debug-sections=zlib",
        "--compress-debug-sections=zlib-gnu",
        "--compress-debug-sections=zstd",
        "--only-keep-debug",
        "--remove-section=.debug_aranges",
    ],
)
def test_rewritten_by_objcopy(option: str) -> None:
    run("objcopy", option, build("gcc"), "rewritten")
    check("rewritten", like="program")


def test_aranges_that_cover_one_unit_of_two() -> None:
    check(build(f"gcc {build('clang -c', ['dwarf_sum.c'], 'sum.o')}", ["dwarf_main.c"]))


def test_module_whose_code_starts_at_zero() -> None:
    build("gcc -r -fno-reorder-functions -fno-reorder-blocks-and-partition", output="module.ko")
    run("ld", "-Ttext=0", "-e", "main", "module.ko", "-o", "loaded")
    check("module.ko", like="loaded")


@pytest.mark.parametrize("options", ["", "-m common", "-5 -m common"])
def test_dwz(options: str) -> None:
    for copy in ("first", "second"):
        shutil.copy(build("gcc"), copy)
    run("dwz", *options.split(), "first", "second")
    check("first", like="program")


@pytest.mark.parametrize("options", ["-m common", "-5 -m common"])
def test_stale_or_missing_dwz_file_costs_names_but_not_lines(options: str) -> None:
    for command, name in (("gcc", "program"), ("gcc -Dscale=other", "rebuilt")):
        shutil.copy(build(command, output=name), "twin")
        shutil.copy(name, f"{name}.whole")
        run("dwz", *options.split(), name, "twin")
    addresses = instructions("program")
    whole = stacks("program.whole", addresses)
    stale = stacks("program", addresses, problem="common is missing or from another build")
    os.remove("common")
    assert stacks("program", addresses, problem="common is missing") == stale
    assert [[f.line for f in stack] for stack in stale] == [[f.line for f in s] for s in whole]
    assert not {"scale", "other"} & {frame.function for stack in stale for frame in stack}


@pytest.mark.parametrize(
    "command, packer",
    [
        ("gcc -gdwarf-4", "dwp"),
        ("gcc -gdwarf-5", ""),
        ("gcc -gdwarf-5 -fdebug-types-section", ""),
        ("gcc -gdwarf-5 -gdwarf64 -gno-as-loc-support", ""),
        ("clang -gdwarf-4 -ffunction-sections", "llvm-dwp"),
        ("clang -gdwarf-5 -ffunction-sections", "llvm-dwp"),
    ],
)
def test_split(command: str, packer: str) -> None:
    objects = [build(f"{command} -gsplit-dwarf -c", [name], f"{name}.o") for name in C_SOURCES]
    run(command.split()[0], *objects, "-o", "split")
    check("split", like=build(command))
    if packer:
        parts = [str(path) for path in Path().glob("*.dwo")]
        run(packer, "-o", "split.dwp", *parts)
        for part in parts:
            os.remove(part)
        check("split", like="program")


@pytest.mark.parametrize("version", [4, 5])
def test_stale_or_missing_dwo_costs_frames_but_not_lines(version: int) -> None:
    command = f"gcc -gdwarf-{version} -gsplit-dwarf"
    addresses = instructions(build(command))
    whole = stacks("program", addresses)
    os.rename("program", "old")
    build(f"{command} -Dscale=other")
    stale = stacks("old", addresses, problem=".dwo is missing or from another build")
    for part in Path().glob("*.dwo"):
        part.unlink()
    assert stacks("old", addresses, problem=".dwo is missing") == stale
    assert innermost_lines(stale) == innermost_lines(whole)
    assert {frame.function for stack in stale for frame in stack} == {""}


@pytest.mark.parametrize("compiler", ["gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-5"])
def test_removed_and_folded_code_names_nothing_else(compiler: str) -> None:
    source = program_source("dwarf_removed.c").read_text().splitlines()
    build(f"{compiler} -O1 -fPIE -ffunction-sections -c", ["dwarf_removed.c"], "removed.o")
    build(f"{compiler} -fPIE -c", ["dwarf_sum.c"], "sum.o")
    for linker in ("bfd", "gold -Wl,--icf=all", "lld -Wl,--icf=all", "mold -Wl,--icf=all"):
        build(f"gcc removed.o sum.o -pie -Wl,--gc-sections,-u,sum_samples -fuse-ld={linker}", [])
        bodies = functions("program")
        assert "unused_long" not in bodies
        kept = {"main", "first_twin", "second_twin"} & set(bodies)
        addresses = instructions("program")
        for address, stack in zip(addresses, stacks("program", addresses)):
            where = (linker, hex(address))
            owners = [name for name in kept if address in bodies[name]]
            if address in bodies["sum_samples"]:
                assert stack[-1].function == "sum_samples", where
                continue
            assert len(stack) == bool(owners), where
            for frame in stack:
                assert frame.function in owners, where
                assert f" {frame.function}(" in source[frame.function_line - 1]
                last_line = source.index("}", frame.function_line) + 1
                assert frame.function_line <= frame.line <= last_line, where
        assert ask("program", ["defines first_twin", "defines second_twin"])[0] == ["yes", "yes"]


@pytest.mark.parametrize("command", ["gcc", "gcc -gsplit-dwarf", "gcc -flto", "clang"])
def test_an_alias_is_not_defined(command: str) -> None:
    queries = ["defines sum_samples", "defines sum_alias", "defines sink"]
    assert ask(build(command), queries) == (["yes", "no", "no"], "")


def test_source_checksum() -> None:
    source = program_source("dwarf_sum.c")
    start = functions(build("clang -gdwarf-5"))["sum_samples"].start
    answers, _ = ask("program", [hex(start), f"md5 {source}", "md5 /other.c"])
    assert answers[1:] == [hashlib.md5(source.read_bytes()).hexdigest(), ""]
