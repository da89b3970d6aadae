"""Puts a program on another machine, with a mock sysfs and the mock kernel of mock_pmu.c."""
import os
from pathlib import Path

import pytest

from support import build, need_perf_events

CORE = {"format/event": "config:0-7,32-35", "format/umask": "config:8-15",
        "format/edge": "config:18", "format/ldlat": "config1:0-15",
        "events/mem-loads": "event=0xcd,umask=0x1,ldlat=3", "events/open": "event=1,umask=?"}
POWER = {"type": "23", "cpumask": "0", "format/event": "config:0-7", "events/joules": "event=0x02",
         "events/joules.scale": "2.5e-4", "events/joules.unit": "Joules"}
PLAIN = {"cpu": {"type": "4", **CORE}, "power": POWER}
HYBRID = {"cpu_core": {"type": "4", "cpus": "0", **CORE},
          "cpu_atom": {"type": "10", "cpus": "1", **CORE}}
ARM = {"format/event": "config:0-15", "events/cpu_cycles": "event=0x11"}
BIG_LITTLE = {"little": {"type": "8", "cpus": "0", **ARM}, "big": {"type": "9", "cpus": "1", **ARM}}
MSR = {"type": "22", "format/event": "config:0-63", "events/tsc": "event=0"}
TOPDOWN = {"events/slots": "event=0,umask=4", "events/topdown-retiring": "event=0,umask=0x80"}

# By the names in mock_rules.h. The others are PLAIN.
PMUS_OF_CPU = {"intel": {"cpu": {**PLAIN["cpu"], **TOPDOWN}, "power": POWER, "msr": MSR},
               "hybrid": HYBRID, "amd": {**PLAIN, "ibs_op": {"type": "11"}},
               "arm": {"armv8_pmuv3_0": {"type": "8", "cpus": "0-4095", **ARM}},
               "biglittle": BIG_LITTLE, "apple": BIG_LITTLE, "none": {}}


@pytest.fixture(scope="session", name="mock_library")
def built_mock_library(tmp_path_factory):
    return build("mock_pmu.c", "-shared", "-fPIC", output=tmp_path_factory.mktemp("pmu") / "pmu.so")


@pytest.fixture(name="machine")
def mock_machine(mock_library):
    """Gives the options for run(). It takes the name of a CPU, or PMUs that accept any event."""
    def make(pmus, linux=None, **variables):
        need_perf_events(kernel=True)
        if isinstance(pmus, str):
            variables["MOCK_CPU"], pmus = pmus, PMUS_OF_CPU.get(pmus, PLAIN)
            if pmus in (HYBRID, BIG_LITTLE) and not {0, 1} <= os.sched_getaffinity(0):
                pytest.skip("this machine does not give the tests CPUs 0 and 1")
        if linux:
            variables["MOCK_LINUX"] = linux
        for pmu, files in pmus.items():
            for name, text in files.items():
                path = Path("sys/bus/event_source/devices", pmu, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text + "\n")
        Path("sys/devices").mkdir(parents=True)
        Path("sys/devices/system").symlink_to("/sys/devices/system")
        return {"env": {**os.environ, "SYSFS_PATH": os.path.abspath("sys"), **variables,
                        "LD_PRELOAD": str(mock_library),
                        "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + ":verify_asan_link_order=0"}}
    return make


def opened_attrs():
    """Those opened on the program, in order."""
    log = Path("attrs.log")
    attrs = [{key: int(value) for key, value in (field.split("=") for field in line.split())}
             for line in log.read_text().splitlines()]
    log.unlink()
    return [attr for attr in attrs if attr["on_task"]]
