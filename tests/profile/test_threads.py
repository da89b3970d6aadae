"""Work that is spread over the cores gives the same answer as on one."""
import os

import pytest

from support import build, record, sonde, sonde_json


def test_one_core_and_all_agree():
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        pytest.skip("this machine has one core")
    record("-e", "cpu-clock:u", "-F", 10000, "--keep-stacks", "--call-graph", "dwarf,2048", "-z",
           "--", build("known_split.c"), 150)
    assert sonde_json("info")["samples"] > 512  # fewer are unwound by one thread
    for view in "script -F +srcline", "export --inline":
        alone = sonde(*view.split(), preexec_fn=lambda: os.sched_setaffinity(0, {min(cores)}))
        assert "heavy" in alone.stdout and sonde(*view.split()).stdout == alone.stdout
