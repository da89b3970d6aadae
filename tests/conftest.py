import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

ALLOWED_SKIPS = [line for line in Path(__file__).with_name("allowed-skips.txt").read_text()
                 .splitlines() if line and not line.startswith("#")]


def refuse_unlisted_skip(report):
    """In CI, a skip for which allowed-skips.txt gives no reason is a failure."""
    if report.skipped and os.environ.get("SONDE_STRICT_SKIPS"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not any(re.search(pattern, reason) for pattern in ALLOWED_SKIPS):
            report.outcome = "failed"
            report.longrepr = f"skipped for a reason that tests/allowed-skips.txt lacks: {reason}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    refuse_unlisted_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    refuse_unlisted_skip((yield).get_result())


@pytest.fixture(autouse=True)
def scratch(monkeypatch):
    """Each test runs in a folder of its own, which is also its home, with empty caches."""
    folder = tempfile.mkdtemp(prefix="sonde-test-")
    os.chmod(folder, 0o755)
    monkeypatch.chdir(folder)
    for variable, default in ("RUSTUP_HOME", "~/.rustup"), ("CARGO_HOME", "~/.cargo"):
        monkeypatch.setenv(variable, os.environ.get(variable, os.path.expanduser(default)))
    monkeypatch.setenv("HOME", folder)
    monkeypatch.setenv("XDG_CACHE_HOME", f"{folder}/cache")
    # Go would build its standard library again for each test.
    monkeypatch.setenv("GOCACHE", str(Path(__file__).parents[1] / f"build/go-cache-{os.geteuid()}"))
    for variable in "DEBUGINFOD_URLS", "PERF_BUILDID_DIR", "SONDE_CACHE_SIZE", "SUDO_UID":
        monkeypatch.delenv(variable, raising=False)
    # No test expects this status, so a sanitizer's report cannot pass for an ordinary failure.
    monkeypatch.setenv("ASAN_OPTIONS", "exitcode=97:allocator_may_return_null=1")
    monkeypatch.setenv("UBSAN_OPTIONS", "exitcode=97:print_stacktrace=1")
    yield folder
    shutil.rmtree(folder, ignore_errors=True)
