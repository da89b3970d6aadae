"""The file names its CPU as perf's do on arm64."""
from support import perf

ICOUNT_BOOT = """
cp /sys/devices/system/cpu/cpu0/regs/identification/midr_el1 .
sonde record -e cpu-clock --call-graph none -- true
rm -r root
"""


def test_the_file_has_the_cpus_id(guest):
    header = perf("report", "--header-only", "-i", guest / "perf.data").stdout
    assert f"# cpuid : {(guest / 'midr_el1').read_text()}" in header
