"""Builds a small KASAN kernel, once, and keeps what it reports of tests/vm/bugs as fixtures."""
import hashlib
import lzma
import os
import shutil
import tempfile
from pathlib import Path

from boot import HERE, pack_initramfs, qemu
from stock_kernel import CACHE, unpacked
from support import fixture, run

SOURCE = "linux-source-6.1"
CONFIG = HERE / "kasan.config"
BUGS = "downcast", "slab", "freed", "global", "null"
# The kernel serves modules with either kind of check.
CHECKS = {"outline": [], "inline": ["CONFIG_KASAN_INLINE=y"]}


def make(tree, *arguments):
    run("make", f"-j{os.cpu_count()}", f"KCFLAGS=-ffile-prefix-map={tree}=.",
        "KBUILD_BUILD_USER=sonde", "KBUILD_BUILD_HOST=sonde", *arguments, cwd=tree, timeout=None)


def built_tree():
    tree = CACHE / f"kasan-{hashlib.sha256(CONFIG.read_bytes()).hexdigest()[:12]}"
    if not (tree / "configured").exists():
        archive = unpacked(SOURCE, SOURCE) / f"usr/src/{SOURCE}.tar.xz"
        tree.mkdir(exist_ok=True)
        run("tar", "-xf", archive, "--strip-components=1", cwd=tree, timeout=None)
        make(tree, "tinyconfig")
        run("scripts/kconfig/merge_config.sh", "-m", ".config", CONFIG, cwd=tree)
        make(tree, "olddefconfig")
        (tree / "configured").touch()
    if not (tree / "built").exists():
        print(f"Building the kernel in {tree}; this takes about 7 CPU minutes.", flush=True)
        make(tree, "bzImage", "modules")
        (tree / "built").touch()
    return tree


def built_module(tree, settings):
    """Inside the tree, since KASAN stores the source's path as the compiler was given it."""
    shutil.rmtree(tree / "bugs", ignore_errors=True)
    shutil.copytree(HERE / "bugs", tree / "bugs")
    make(tree, "M=bugs", "modules", *settings)
    return tree / "bugs/sonde_bugs.ko"


def reports(tree, module, work):
    """What the console showed for each bug."""
    files = work / "initramfs"
    (files / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), files / "bin")
    shutil.copy(module, files)
    steps = "".join(f"echo @@{bug}; insmod /{module.name} bug={bug}; rmmod {module.stem}\n"
                    for bug in BUGS)
    (files / "init").write_text("#!/bin/busybox sh\n/bin/busybox --install -s /bin\n"
                                + steps + "echo @@end; sleep 1; reboot -f\n")
    (files / "init").chmod(0o755)
    console = qemu(tree / "arch/x86/boot/bzImage", pack_initramfs(files), "kasan_multi_shot")
    parts = dict(part.split("\n", 1) for part in console.split("@@")[1:])
    assert list(parts) == [*BUGS, "end"], console
    return {bug: parts[bug] for bug in BUGS}


def main():
    tree = built_tree()
    for checks, settings in CHECKS.items():
        kept = fixture("kasan") / checks
        kept.mkdir(parents=True, exist_ok=True)
        module = built_module(tree, settings)
        (kept / f"{module.name}.xz").write_bytes(lzma.compress(module.read_bytes()))
        with tempfile.TemporaryDirectory() as work:
            for bug, text in reports(tree, module, Path(work)).items():
                (kept / f"{bug}.log").write_text(text)
    print(f"The logs are in {fixture('kasan')}. For the kernel's own lines, give sonde explain\n"
          f"--vmlinux {tree}/vmlinux --source {tree}")


if __name__ == "__main__":
    main()
