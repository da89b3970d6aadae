"""Which function a sample counts for, and the names that choose it."""
import re

import pytest

from known_profile import Program
from support import samples_by, sonde


def test_any_alias_chooses_a_function():
    Program("app", "-Wl,--defsym=__hash_alias=hash").write()
    assert samples_by("symbol", "perf.data", "-S", "__hash_alias") == {"hash": 400}
    assert sonde("annotate", "__hash_alias").stdout == sonde("annotate", "hash").stdout


def test_a_mistyped_function_is_corrected():
    Program().write()
    assert "did you mean 'parse'" in sonde("annotate", "-l", "pasre", status=1).stderr


@pytest.mark.parametrize("inputs", [1, 2])
def test_a_chosen_function_keeps_its_total(inputs):
    Program().write()

    def shares(*options):
        text = sonde("report", *["-iperf.data"] * inputs, *options).stdout
        return re.findall(r"^ *(\d+).00% +(\d+).00% +(\w+)", text, re.M)
    assert shares("--callers", "-S", "parse") == [("10", "40", "parse")]
    assert shares("-S", "walk,hash") == [("40", "40", "hash"), ("0", "10", "walk")]
    assert shares("--sort", "comm", "-S", "parse") == [("10", "40", "app")]
    assert shares("--sort", "dso", "-S", "parse") == [("10", "40", "app")]
    assert re.search("30.0% +hash", sonde("report", "--callees", "-S", "parse").stdout)
    assert samples_by("symbol", "perf.data", "-S", "parse") == {"parse": 100}


def test_a_wait_counts_for_the_user_function_that_waited():
    Program().write_with_waits(in_kernel=True)
    for options in [], ["--no-children", "--sort", "symbol"], ["-S", "render"]:
        assert re.search(r"^100.00% .* render", sonde("report", "--off-cpu", *options).stdout, re.M)
    assert "kernel" in sonde("report", "--off-cpu", "--callees", "-S", "render").stdout
    # Running in the kernel is the kernel's own time.
    table = sonde("report", "--wall", "--sort", "dso").stdout
    self_shares = re.findall(r"^ *(\d+).00% +\S+% +(\S+)$", table, re.M)
    assert self_shares == [("90", "app"), ("10", "[kernel.kallsyms]")]
    assert samples_by("dso", "perf.data", "--off-cpu") == {"[kernel.kallsyms]": 1}
