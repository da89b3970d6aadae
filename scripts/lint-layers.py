#!/usr/bin/python3
"""Checks src/ against the tables of layers in the architecture page, and for cycles between files.

A source file and the header of the same name count as one file. Calls through a shared header
show only in the object files, so those in build/ are checked too.
"""
import graphlib
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">]+)[">]', re.M)
DEFINITION = re.compile(r"\b(?:struct|enum) (\w+) \{")
PAGE = "docs/internals/architecture.md"
MAX_FILES = 28


def read_layers(page: Path) -> list[dict[str, int]]:
    """Each folder's line, in the table of top folders and in that of their insides."""
    section = page.read_text().split("## Layers")[1].split("\n## ")[0]
    return [{name: line for line, row in enumerate(re.findall(r"^\| (`[^|]*)\|", table, re.M))
             for name in re.findall(r"`([\w/]+)`", row)}
            for table in section.split("| folder |")[1:]]


def includes(source: Path, file: Path) -> Iterator[Path]:
    for name in INCLUDE.findall((source / file).read_text()):
        for candidate in file.parent / name, Path(name):
            if (source / candidate).is_file():
                yield Path(os.path.normpath(candidate))
                break


def interposed(library: Path) -> set[str]:
    """What the preloaded library exports. Its own code calls these as any program does."""
    if not library.exists():
        return set()
    listing = subprocess.check_output(["nm", "-DP", "--defined-only", library], text=True)
    return set(re.findall(r"^\w+", listing, re.M))


def calls(project: Path) -> dict[str, set[str]]:
    """By source file, the files whose functions and variables it uses."""
    objects = {str(path): str(path).split(".dir/src/")[1].removesuffix(".o")
               for path in project.glob("build/CMakeFiles/sonde*.dir/src/**/*.c.o")}
    current = [path for path, name in objects.items() if (project / "src" / name).exists()]
    listing = subprocess.check_output(["nm", "-APg", *current], text=True) if current else ""
    symbols = re.findall(r"^(.*): (\S+) (\w)", listing, re.M)
    homes = {symbol: objects[path] for path, symbol, kind in symbols if kind in "TDBR"}
    exported = interposed(project / "build" / "libsonde-verbs.so")
    uses: dict[str, set[str]] = {}
    for path, symbol, kind in symbols:
        if kind == "U" and symbol in homes and symbol not in exported:
            uses.setdefault(objects[path], set()).add(homes[symbol])
    return uses


def cycles(kind: str, uses: dict[str, set[str]]) -> Iterator[str]:
    while True:
        try:
            graphlib.TopologicalSorter(uses).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            yield f"a cycle of {kind}: " + " -> ".join(cycle)
            uses[cycle[0]].remove(cycle[1])


def layer_faults(project: Path, files: list[Path]) -> Iterator[str]:
    outer, inner = read_layers(project / PAGE)
    uses: dict[str, set[str]] = {}
    for file in files:
        folder, unit = str(file.parent), str(file.with_suffix(""))
        if file.parts[0] not in outer or folder not in {*outer, *inner}:
            yield f"src/{file}: {PAGE} has no layer for {folder}"
            continue
        for used in includes(project / "src", file):
            lines, own, other = ((inner, folder, str(used.parent))
                                 if used.parts[0] == file.parts[0]
                                 else (outer, file.parts[0], used.parts[0]))
            if other != own and lines.get(other, -1) <= lines.get(own, -1):
                yield f"src/{file}: includes {used}, but {other} is not below {own}"
            uses.setdefault(unit, set()).update({str(used.with_suffix(""))} - {unit})
    yield from cycles("includes", uses)
    yield from cycles("calls", calls(project))


def repeated_names(source: Path, files: list[Path]) -> Iterator[str]:
    homes: dict[str, Path] = {}
    for file in files:
        for name in DEFINITION.findall((source / file).read_text()):
            if homes.setdefault(name, file) != file:
                yield f"src/{file}: src/{homes[name]} also defines {name}"


def faults(project: Path) -> Iterator[str]:
    source = project / "src"
    files = sorted(path.relative_to(source) for path in source.rglob("*.[ch]"))
    yield from layer_faults(project, files)
    yield from repeated_names(source, files)
    for folder, count in Counter(file.parent for file in files).items():
        if count > MAX_FILES:
            yield f"src/{folder} has {count} source files; split it by subject"


if __name__ == "__main__":
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    sys.exit("\n".join(faults(root)) or None)
