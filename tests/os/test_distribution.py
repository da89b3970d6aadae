"""Advice to install something, on systems that pretend to be other distributions."""
from pathlib import Path

import pytest

from support import ROOT, SONDE, run

PRETEND = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]


def on_system(os_release, script):
    Path("os-release").write_text(os_release)
    if run(*PRETEND, "mount --bind os-release /etc/os-release", status=None).returncode:
        pytest.skip("this user may not make namespaces")
    result = run(*PRETEND, f"mount --bind os-release /etc/os-release; {script}", status=None)
    return result.stdout + result.stderr


@pytest.mark.parametrize("os_release, library, header", [
    ("ID=debian\n", "sudo apt install libpfm4", "sudo apt-get install libpfm4-dev"),
    ('ID=linuxmint\nID_LIKE="ubuntu debian"\n', "sudo apt install libpfm4", "libpfm4-dev"),
    ('ID="rocky"\nID_LIKE="rhel centos fedora"\n', "sudo dnf install 'libpfm.so.4()(64bit)'",
     "sudo dnf install libpfm-devel"),
    ('ID="sled"\nID_LIKE="suse"\n', "sudo zypper install 'libpfm.so.4()(64bit)'",
     "sudo zypper install libpfm-devel"),
    ("ID=arch\n", "sudo pacman -S libpfm", "sudo pacman -S --needed libpfm"),
    ("ID=nixos\nVERSION_ID=debian\n", "to fix: install libpfm", "without: perfmon/pfmlib.h")])
def test_advice_fits_the_distribution(os_release, library, header):
    Path("perfmon").mkdir()
    Path("perfmon/pfmlib.h").write_text("#error absent\n")
    Path("libpfm.so.4").touch()
    for command in "stat -e some.event true", "list":
        assert library in on_system(os_release, f"LD_LIBRARY_PATH=. '{SONDE}' {command}")
    assert header in on_system(os_release, f"CPPFLAGS=-I. '{ROOT}/scripts/check-build'")
