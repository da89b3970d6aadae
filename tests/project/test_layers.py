"""scripts/lint-layers.py passes the project, and refuses each kind of fault."""
import shutil
from pathlib import Path

import pytest

from support import ROOT, run

CHECK = ROOT / "scripts" / "lint-layers.py"


@pytest.fixture(autouse=True)
def table(scratch):
    shutil.copytree(ROOT / "docs/internals", "docs/internals")


def test_the_project_keeps_to_its_layers():
    assert run(CHECK).stderr == ""


@pytest.mark.parametrize("files, complaint", [
    ({"base/a.c": "cli/b.h", "cli/b.h": ""}, "cli is not below base"),
    ({"klog/a.c": "view/b.h", "view/b.h": ""}, "view is not below klog"),
    ({"rdma/spec/a.c": "../../view/b.h", "view/b.h": ""}, "view is not below rdma"),
    ({"object/elf/a.c": "object/dwarf/b.h", "object/dwarf/b.h": ""}, "not below object/elf"),
    ({"view/tui/a.c": "view/html/b.h", "view/html/b.h": ""}, "view/html is not below view/tui"),
    ({"view/extras/a.c": ""}, "no layer for view/extras"),
    ({f"base/{number}.c": "" for number in range(29)}, "src/base has 29 source files"),
    ({"extras/a.c": ""}, "no layer for extras"),
    ({"view/a.c": "view/b.h", "view/a.h": "", "view/b.c": "a.h", "view/b.h": ""}, "of includes"),
])
def test_a_fault_is_named(files, complaint):
    for name, included in files.items():
        Path("src", name).parent.mkdir(parents=True, exist_ok=True)
        Path("src", name).write_text(f'#include "{included or "stdio.h"}"\n')
    assert complaint in run(CHECK, ".", status=1).stderr


def test_a_struct_that_is_defined_twice_is_named():
    for folder in "base", "os":
        Path("src", folder).mkdir(parents=True)
        Path("src", folder, "a.c").write_text("struct walk {\n    int depth;\n};\n")
    assert "src/base/a.c also defines walk" in run(CHECK, ".", status=1).stderr


def test_a_cycle_of_calls_is_named():
    objects = Path("build/CMakeFiles/sonde.dir/src/cli")
    for folder in objects, Path("src/cli"):
        folder.mkdir(parents=True)
    for own, other in "ab", "ba":
        Path(f"src/cli/{own}.c").write_text(f"void {other}(void); void {own}() {{ {other}(); }}")
        run("gcc", "-c", f"src/cli/{own}.c", "-o", objects / f"{own}.c.o")
    assert "a cycle of calls: cli/" in run(CHECK, ".", status=1).stderr
