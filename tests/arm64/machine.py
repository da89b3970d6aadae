"""An arm64 machine with a PMU under QEMU, for the cross build. Needs neither KVM nor root."""
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from support import ROOT, TESTS, run

sys.path.append(str(TESTS / "vm"))
from boot import PATIENCE, TIMEOUT, make_initramfs, pack_initramfs, shared_folder  # noqa: E402
from stock_kernel import CACHE, Kernel  # noqa: E402

CROSS_BUILD = ROOT / "build/arm64"
KERNEL_SUITE = "trixie"
TOOLS = "busybox-static coreutils dash grep libstdc++6 linux-perf sed util-linux".split()
MODULE_FOLDERS = "fs/9p", "fs/netfs", "fs/overlayfs", "net/9p", "drivers/virtio"
# Otherwise the kernel finds its emulated interrupts too slow, and throttles all sampling.
NO_THROTTLING = "sysctl.kernel.perf_cpu_time_max_percent=0"


def make_sysroot(*arguments):
    run(ROOT / "scripts/make-sysroot", *arguments, timeout=TIMEOUT)


def fetch_kernel(work):
    """Keeps only the modules that booting needs, since depmod would take long over the rest."""
    packages, root = work / "packages", work / "root"
    options = "--suite", KERNEL_SUITE, "--alone", "arm64", packages
    make_sysroot(*options)
    listing = run("apt-cache", "-c", packages / "apt/config", "depends", "linux-image-arm64").stdout
    make_sysroot(*options, next(word for word in listing.split() if word.endswith("-arm64")
                                and word != "linux-image-arm64"))
    whole = Kernel(packages)
    shutil.copytree(packages / "boot", root / "boot")
    modules = root / "lib/modules" / whole.release
    for folder in MODULE_FOLDERS:
        shutil.copytree(whole.modules / "kernel" / folder, modules / "kernel" / folder)
    for index in whole.modules.glob("modules.*"):
        shutil.copy(index, modules)
    run("depmod", "-b", root, whole.release)
    return root


def stock_kernel():
    kept = CACHE / f"arm64-kernel-{KERNEL_SUITE}"
    if not kept.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            fetch_kernel(Path(work)).rename(kept)
    return Kernel(kept)


def root_folder():
    """Of the host's suite, as are the libraries that the cross build is linked with."""
    root = CACHE / f"arm64-root-{platform.freedesktop_os_release()['VERSION_CODENAME']}"
    libraries = [name for name in run(ROOT / "scripts/list-packages", "build").stdout.split()
                 if name.startswith("lib")]
    make_sysroot("arm64", root, *libraries, *TOOLS)
    for name in "dev", "proc", "run", "sys", "tmp":
        (root / name).mkdir(exist_ok=True)
    (root / "tmp").chmod(0o1777)
    return root


class Machine:
    def __init__(self, work):
        self.kernel, self.root = stock_kernel(), root_folder()
        make_initramfs(self.kernel, work)
        shutil.copy(self.root / "bin/busybox", work / "initramfs/bin")
        self.initramfs = pack_initramfs(work / "initramfs")

    def boot(self, options, exchange):
        """Runs each `exchange`/*/script. Returns the console's text: QEMU hides a guest's panic."""
        console = self.initramfs.with_name("console")
        run("qemu-system-aarch64", "-M", "virt", "-accel", "tcg", "-cpu", "max,pauth-impdef=on",
            "-smp", "1", "-m", "1024", "-nic", "none", "-nodefaults", "-display", "none",
            "-no-reboot", "-serial", f"file:{console}", "-kernel", self.kernel.image,
            "-initrd", self.initramfs, "-append",
            f"console=ttyAMA0 panic=-1 quiet cryptomgr.notests {PATIENCE} {NO_THROTTLING}",
            *shared_folder("host", self.root, "readonly=on", "multidevs=remap"),
            *shared_folder("modules", self.kernel.modules.parent, "readonly=on"),
            *shared_folder("exchange", exchange), *options, input="", timeout=TIMEOUT)
        return console.read_text(errors="replace")
