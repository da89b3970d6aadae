"""What must hold for an installed Sonde, however it got there."""
import os
import re
from pathlib import Path

from support import program_source, run
from usage import commands


def check_installation(prefix):
    """Runs it from another folder, through a link as a package manager may leave one."""
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    sonde = Path("sonde").absolute()
    sonde.symlink_to(prefix / "bin" / "sonde")

    maps = run(sonde, "verbs", "--soft", "--", "cat", "/proc/self/maps").stdout
    assert set(re.findall(r"/.*libsonde-verbs.so", maps)) == {
        f"{prefix}/lib/sonde/libsonde-verbs.so"}

    run("gcc", "-O2", "-g", "-D_GNU_SOURCE", "-pthread", f"-I{prefix}/include",
        program_source("two_functions.c"), "-include", "sonde/region.h", "-o", "program")
    run(sonde, "record", "-e", "cpu-clock", "--", "./program")
    assert "main" in run(sonde, "export").stdout
    run(sonde, "flame")
    assert "<script" in Path("flame.html").read_text()

    pages = {path.name.split(".")[0] for path in (prefix / "share/man/man1").iterdir()}
    assert pages == {"sonde", *(f"sonde-{command}" for command in commands())}
    assert "--call-graph" in run("man", "-M", prefix / "share/man", "sonde", "record").stdout
    assert (prefix / "share/bash-completion/completions/sonde").is_file()
    assert list(prefix.glob("share/zsh/*/_sonde"))
