"""record --switch-output and --overwrite: every file stands on its own."""
import signal
from pathlib import Path

import pytest

from attaching import Server, only_first_thread_running, recording, wait_until
from support import build, perf, record, samples_by, share, sonde, sonde_json, stacks


def series():
    return sorted(Path().glob("perf.data.2*"))


def assert_whole(path):
    """Sonde and perf find the same samples, with names of threads and of code."""
    ours = samples_by("comm,dso", path)
    assert len(perf("script", "-i", path, "-G", "-F", "comm").stdout.splitlines()) == \
        sum(ours.values()) == sonde_json("info", "-i", path)["samples"]
    if sum(ours.values()) > 50:
        assert share(ours, lambda key: key[0][0] == ":" or key[1] == "[unknown]") < 0.1
        assert "attach_server" in perf("buildid-list", "-i", path).stdout


def test_signal_divides_the_samples_between_files():
    plugin = build("attach_plugin.c", "-shared", "-fPIC")
    with Server() as server, recording("-z", "--switch-output", "-p", server.pid) as recorder:
        server.do("work 60", f"load {plugin}")
        recorder.send_signal(signal.SIGUSR2)
        first = recorder.next_file()
        server.do("second 60", "plugin 60")
    assert [str(path) for path in series()][:1] == [first] and not Path("perf.data").exists()
    before, after = (samples_by("comm,symbol", path) for path in series())
    assert before["attach_server", "work"] > 50 and not after["attach_server", "work"]
    assert after["second (2)", "second_work"] > 50 and after["attach_server", "plugin_work"] > 50
    assert "plugin_work" in perf("script", "-i", series()[1], "-F", "ip,sym").stdout
    for path in series():
        assert_whole(path)


def test_a_lagging_writer_divides_the_files_where_it_was_asked_to():
    def switch():
        recorder.send_signal(signal.SIGUSR2)
        status = Path(f"/proc/{recorder.pid}/status")
        wait_until(lambda: "ShdPnd:\t" + "0" * 16 in status.read_text()
                   and "State:\tS" in status.read_text())

    with Server(200) as server, recording("-e", "page-faults:u,cpu-clock/period=500000/u", "-c", 1,
                                          "--call-graph", "none", "--switch-output",
                                          "-p", server.pid) as recorder:
        with only_first_thread_running(recorder.pid):
            server.do("work 40")
            switch()
            server.do("crowd")
            switch()
            server.do("second 40")
            assert not series()
    names = "work", "touch_pages", "second_work"
    files = [samples_by("symbol", path) for path in series()]
    assert [[name for name in names if found[name]] for found in files] == [[n] for n in names]
    assert files[1]["touch_pages"] >= 200


def test_size_loses_no_sample():
    program = build("attach_server.c")
    with Server(300, program=program) as server, recording(
            "-e", "page-faults:u,cpu-clock/period=200000/u", "-c", 1, "--call-graph", "dwarf,2048",
            "--switch-output=40K", "-p", server.pid) as recorder:
        server.do("crowd", "work 200")
        recorder.next_file()
    assert len(series()) >= 2
    faults = [row["samples"] for path in series()
              for event in sonde_json("report", "-i", path, "--sort", "symbol")["events"]
              if "page" in event["name"] for row in event["rows"] if row["symbol"] == "touch_pages"]
    lost = sum(sonde_json("info", "-i", path)["lost"] for path in series())
    assert 300 - lost <= sum(faults) <= 300


def test_time_and_a_limit_of_files():
    with Server() as server, recording("--switch-output=100ms", "--switch-max-files", 2,
                                       "--off-cpu", "-p", server.pid) as recorder:
        written = [recorder.next_file() for _ in range(3)]
    assert len(series()) == 2 and not Path(written[0]).exists()
    assert "second (2)" in samples_by("comm", series()[0])


def test_overwrite_keeps_only_the_latest():
    with Server() as server, recording("--overwrite=64K", "-e", "cpu-clock", "-c", 250000,
                                       "-p", server.pid) as recorder:
        server.do("work 100", "second 500")
        assert not list(Path().glob("perf.data*"))
        recorder.send_signal(signal.SIGUSR2)
        snapshot = recorder.next_file()
        server.do("work 50")
    assert share(stacks(snapshot), lambda stack: "second_thread" in stack) > 0.9
    assert not samples_by("symbol", snapshot)["work"]
    assert share(stacks(), lambda stack: stack[1] == "_start" and "work" in stack) > 0.9
    assert_whole(snapshot)
    assert_whole("perf.data")


def test_later_files_know_regions_and_jit_names():
    record("--switch-output=50ms", "--regions", "--", build("long_region.c"))
    map_path = Path(Path("map_path").read_text())
    map_path.unlink()
    late = [path for path in series()[1:] if samples_by("symbol", path)["jitted_loop"]]
    assert late
    assert samples_by("region,symbol", late[-1])["inner", "jitted_loop"]


@pytest.mark.parametrize("option", ["--switch-output=5", "--switch-output=-1s", "--overwrite=1",
                                    "--switch-max-files=3"])
def test_mistakes(option):
    assert option.split("=")[0] in sonde("record", option, "--", "true", status=2).stderr
