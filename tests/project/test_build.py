"""What plain `make` does for a packager, in a copy of the tree."""
import json
import os
import shutil
from pathlib import Path

import pytest

from support import BUILD, ROOT, build, fixture, run, sonde

pytestmark = pytest.mark.skipif(BUILD != ROOT / "build", reason="the plain build is enough")


@pytest.fixture(name="make")
def make_in_a_copy():
    """Runs make where sudo and apt would leave a trace, and checks that they leave none."""
    shutil.copytree(ROOT, "tree", symlinks=True,
                    ignore=shutil.ignore_patterns("build", ".git", "fixtures", "node_modules"))
    Path("bin").mkdir()
    for name in "sudo", "apt", "apt-get":
        Path("bin", name).write_text(f"#!/bin/sh\ntouch '{os.getcwd()}/installed'\n")
        Path("bin", name).chmod(0o755)
    environment = {"PATH": f"{os.getcwd()}/bin:{os.environ['PATH']}"}
    yield lambda *words, **options: run("make", "-C", "tree", *words, env=environment,
                                        timeout=1800, **options)
    assert not Path("installed").exists()


def hiding(header):
    Path("hidden", header).parent.mkdir(parents=True)
    Path("hidden", header).write_text("#error absent\n")
    return f"CPPFLAGS=-I{os.getcwd()}/hidden"


def test_a_missing_package_is_named_and_not_installed(make):
    said = make(hiding("perfmon/pfmlib.h"), status=2).stderr
    assert "cannot be built without" in said and "pfm" in said and "WITHOUT" not in said


def test_a_part_that_lacks_a_package_can_be_left_out(make):
    assert "make WITHOUT='rdma'" in make(hiding("infiniband/verbs.h"), status=2).stderr


def test_a_packagers_build_without_the_optional_parts(make):
    make("WITHOUT=rdma,bpf,disassemblers", "CFLAGS=-O0 -DPACKAGED", "LDFLAGS=-Wl,-z,now",
         hiding("infiniband/verbs.h"))
    for entry in json.loads(Path("tree/build/compile_commands.json").read_text()):
        flags = entry["command"].split()
        assert "-DPACKAGED" in flags and "-Werror" not in flags
        assert [flag for flag in flags if flag.startswith("-O")][-1] == "-O0"
    small = Path("tree/build/sonde").resolve()
    dynamic_section = run("readelf", "-d", small).stdout
    assert "NOW" in dynamic_section and "libbpf" not in dynamic_section

    recording = fixture("recording-v2.data")
    assert run(small, "report", "-i", recording).stdout == sonde("report", "-i", recording).stdout
    assert "rdma" in run(small, "verbs", "true", status=1).stderr
    said = run(small, "record", "--branch-sampler", "software", "-b", build("known_split.c"),
               status=1).stderr
    assert "disassemblers" in said or "x86-64" in said
