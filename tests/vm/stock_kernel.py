"""A Debian suite's kernel, fetched through apt without root and kept in the user's cache."""
import functools
import os
import re
import shutil
import tempfile
from pathlib import Path

from support import ROOT, run

# Read on import: each test later gets a home and a cache of its own.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sonde-vm" / "v2"
# Without one, the machine's own.
SUITE = os.environ.get("SONDE_VM_SUITE")


class Kernel:
    def __init__(self, root):
        self.root = root
        (self.modules,) = root.glob("lib/modules/*")
        self.release = self.modules.name
        self.version = tuple(map(int, re.match(r"(\d+)\.(\d+)", self.release).groups()))
        self.image = next(root.glob("boot/vmlinuz-*"), self.modules / "vmlinuz")


def make_sysroot(folder, *packages, status=0):
    return run(ROOT / "scripts/make-sysroot", *(["--suite", SUITE] if SUITE else []), "--alone",
               "amd64", folder, *packages, status=status, timeout=1800)


@functools.lru_cache(maxsize=None)
def package_lists():
    """Lists of our own, since only root may update the machine's. They are empty when offline."""
    CACHE.mkdir(parents=True, exist_ok=True)
    folder = tempfile.TemporaryDirectory(dir=CACHE)
    make_sysroot(folder.name, status=None)
    return folder


def dependencies(package, pattern):
    listing = run("apt-cache", "-c", f"{package_lists().name}/apt/config", "depends", package,
                  status=None, env={**os.environ, "LC_ALL": "C"}).stdout
    return re.findall(rf"Depends: ({pattern})$", listing, re.M)


def unpacked(name, *packages, finish=lambda root: None):
    """A folder of the cache with the packages' files. `name` must change with their versions."""
    kept = CACHE / name
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            root = Path(folder) / "root"
            make_sysroot(root, *packages)
            shutil.rmtree(root / "apt")
            finish(root)
            root.rename(kept)
    return kept


def index_modules(root):
    run("depmod", "-b", root, Kernel(root).release, timeout=900)


def stock_kernel():
    folder = CACHE / (SUITE or "own")
    for image in dependencies("linux-image-amd64", r"linux-image-\d\S+"):
        parts = dependencies(image, r"linux-(?:binary|modules|base)-\d\S+")
        current = unpacked(f"{folder.name}/{image}", image, *parts, finish=index_modules)
        for older in set(folder.iterdir()) - {current}:
            shutil.rmtree(older)
    root = next(folder.glob("*"), None)
    assert root, f"apt knows no linux-image-amd64, and {folder} has no earlier copy"
    return Kernel(root)


def build_module(kernel, folder):
    """Builds the module in a folder, with the kernel's headers from their packages."""
    own = f"linux-headers-{kernel.release}"
    parts = dependencies(own, r"linux-(?:headers|kbuild|base)-\d\S+")
    headers = unpacked(own, own, *parts) / "usr/src"
    # The packages' own Makefile would look for the common part under the real /usr/src.
    (common,) = headers.glob("linux-headers-*-common")
    run("make", "-C", headers / own, "-f", common / "Makefile", f"M={folder}", "modules", "CC=gcc",
        f"KBUILD_OUTPUT={headers / own}", "CONFIG_DEBUG_INFO_BTF_MODULES=", timeout=900)
