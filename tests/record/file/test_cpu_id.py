"""The file names its CPU as perf's do."""
from support import perf, perf_record, record


def cpu_id(file):
    header = perf("report", "--header-only", "-i", file).stdout
    [line] = [line for line in header.splitlines() if line.startswith("# cpuid")]
    return line


def test_the_file_has_the_cpus_id():
    assert cpu_id(record("--", "true")) == cpu_id(perf_record("--", "true", output="theirs"))
