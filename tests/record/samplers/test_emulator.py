"""The emulator behind software branch stacks, against the processor itself."""
import platform
from pathlib import Path

import pytest

from support import BUILD, build, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates x86-64")


def check(*arguments):
    """How many instructions agreed, and how often the emulator gave up."""
    words = run(BUILD / "tests" / "emulator_check", *arguments).stdout.split()
    return int(words[-5]), int(words[-3])


def test_random_instructions_give_the_same_registers_and_memory():
    assert check("random", 5000)[0] == 5000


def test_random_avx512_instructions_do_too():
    if "avx512bw" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("this processor has no AVX-512")
    assert check("avx512", 500)[0] == 500


def test_bit_tests_reach_beyond_their_operand():
    compared, given_up = check("program", 5, build("branchy.c"), "bits", 10**12)
    assert compared and not given_up


@pytest.mark.parametrize("flags", [["-O0"], ["-O3", "-march=native"]])
def test_programs_go_where_single_steps_go(flags):
    stretches = 40
    compared, given_up = check("program", stretches, build("everyday.c", *flags, "-lm"), "all",
                               10**9)
    assert compared > 200 * stretches and given_up < stretches / 2
