import os
import shutil
import tempfile

import pytest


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
    for variable in "DEBUGINFOD_URLS", "PERF_BUILDID_DIR", "SONDE_CACHE_SIZE", "SUDO_UID":
        monkeypatch.delenv(variable, raising=False)
    # No test expects this status, so a sanitizer's report cannot pass for an ordinary failure.
    monkeypatch.setenv("ASAN_OPTIONS", "exitcode=97:allocator_may_return_null=1")
    monkeypatch.setenv("UBSAN_OPTIONS", "exitcode=97:print_stacktrace=1")
    yield folder
    shutil.rmtree(folder, ignore_errors=True)
