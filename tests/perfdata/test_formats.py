"""Every form of perf.data: written from the format's definition, by perf, and by other projects."""
import csv
import json
import random
import subprocess
from pathlib import Path

import pytest

import perfdata_builder as pd
from perfdata_builder import USER, Recording
from script_text import assert_same_text, perf_version
from support import (SHARED, SONDE, build, need, need_perf_events, perf, perf_record, samples_by,
                     sonde, sonde_json, stacks)

SPLIT = {"one.so": 30, "two.so": 10}


def table(name):
    path = SHARED / "recordings" / name
    if not path.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason="../shared is not here"))]
    with path.open() as rows:
        return [pytest.param(row, id=row["file"]) for row in csv.DictReader(rows, delimiter="\t")]


def two_libraries(**options):
    recording = Recording(**options)
    recording.comm(7, "app")
    recording.mmap(7, 0x10000, 0x1000, "/missing/one.so")
    recording.mmap(7, 0x20000, 0x1000, "/missing/two.so")
    for number in range(40):
        ip = 0x20010 if number % 4 == 0 else 0x10010
        recording.sample(7, ip, [USER, ip, 0x20101])
    return recording


@pytest.mark.parametrize("row", table("MANIFEST.tsv"))
def test_public_recording(row):
    path = SHARED / "recordings" / row["file"]
    info = sonde_json("info", "-i", path)
    for key in "samples", "period_sum", "branch_entries":
        assert row[key] in ("-", str(info[key])), key
    assert sum(event["samples"] for event in info["events"]) == info["samples"]
    assert bool(sonde("report", "-i", path).stdout) == bool(info["samples"])
    assert bool(stacks(path)) == bool(info["samples"])
    lines = sonde("script", "-G", "-F", "tid", "-i", "-", input=path.read_bytes(), text=False)
    if "sample-read" not in row["traits"]:
        assert len(lines.stdout.splitlines()) == info["samples"]
    assert (b"AUX data" in lines.stderr) == ("auxtrace" in row["traits"])


@pytest.mark.parametrize("row", table("DSOS.tsv"))
def test_public_objects(row):
    assert samples_by("dso", SHARED / "recordings" / row["file"])[row["dso"]] == int(row["samples"])


@pytest.mark.parametrize("name", ["damon-tracepoint-5.12.data", "armv7-six-events-3.4.data"])
def test_public_script_matches_perf(name):
    path = SHARED / "recordings" / name
    if not path.exists():
        pytest.skip("../shared is not here")
    fields = ["-F", "comm,tid,cpu,time,event" + (",trace" if "tracepoint" in name else ",period")]
    if "armv7" in name and perf_version() >= (7, 0):  # it loses the names of some threads
        fields[1] = fields[1].removeprefix("comm,")
    assert_same_text("-i", path, *fields)


def test_simpleperf_tracepoint_fields():
    path = SHARED / "recordings" / "simpleperf-tracepoint.data"
    if not path.exists():
        pytest.skip("../shared is not here")
    assert "sched:sched_switch: prev_comm=" in sonde("script", "-i", path).stdout


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("attr_size", [64, 80, 128, 136, 400])
@pytest.mark.parametrize("form", ["as_file", "as_pipe"])
def test_byte_orders_and_attr_sizes(order, attr_size, form):
    Path("perf.data").write_bytes(getattr(two_libraries(order=order, attr_size=attr_size), form)())
    assert stacks() == {("app", "two.so+0x100", f"{name}+0x10"): n for name, n in SPLIT.items()}
    info = sonde_json("info")
    assert (info["period_sum"], info["hostname"]) == (40000, "elsewhere")


@pytest.mark.parametrize("order", "<>")
def test_perf_agrees_with_the_builder(order):
    two_libraries(order=order).write()
    assert_same_text("-G", "-F", "comm,tid,time,period,ip,dso")


@pytest.mark.parametrize("kind", [pd.COMPRESSED, pd.COMPRESSED2])
@pytest.mark.parametrize("chunk_size", [7, 60000])
def test_records_span_compressed_chunks(kind, chunk_size):
    need("zstd")
    recording = two_libraries()
    recording.compress(kind, chunk_size)
    assert samples_by("dso", recording.write()) == SPLIT
    piped = sonde("info", "--json", "-i", "-", input=recording.as_pipe(), text=False)
    assert (json.loads(piped.stdout)["samples"], piped.stderr) == (40, b"")


def test_unknown_records_and_features_are_skipped_with_a_notice():
    recording = two_libraries()
    for kind in 40, 99, 5000:
        recording.records.insert(5, recording.frame(kind, bytes(range(40))))
    recording.features.update({60: b"new", 200: bytes(100)})
    recording.sample(7, 0x10010, tail=bytes(16))
    assert samples_by("dso", recording.write()) == {"one.so": 31, "two.so": 10}
    notice, = sonde("info").stderr.splitlines()
    assert "(record type 40; record type 99; record types above 127; header section 60)" in notice


@pytest.mark.parametrize("form", ["as_file", "as_pipe"])
def test_aux_data_is_skipped_with_a_notice(form):
    recording, payload = two_libraries(), bytes(range(256)) * 12000
    aux = recording.frame(71, recording.pack("Q", len(payload)) + bytes(32)) + payload
    recording.records.insert(10, aux)
    result = sonde("info", "--json", "-i", "-", input=getattr(recording, form)(), text=False)
    assert json.loads(result.stdout)["samples"] == 40
    assert b"AUX data" in result.stderr


def test_records_are_put_in_time_order_across_rounds():
    recording = Recording()
    recording.sample(7, 0x10010, time=30)
    recording.sample(7, 0x10010, time=50)
    recording.finish_round()
    recording.mmap(7, 0x10000, 0x1000, "/missing/late.so", time=40)
    recording.mmap(7, 0x10000, 0x1000, "/missing/early.so", time=20)
    recording.finish_round()
    recording.write()
    assert sonde("script", "-G", "-F", "ip,dso").stdout.split()[1::2] == \
        ["(/missing/early.so)", "(/missing/late.so)"]


def test_shuffled_rings_come_out_sorted():
    chance, recording, now = random.Random(1), Recording(), 0
    for _ in range(60):
        times = [now + chance.randrange(1, 1500) for _ in range(600)]
        for ring in range(3):
            for time in sorted(times[ring::3]):
                recording.sample(7, 1, time=time, cpu=ring)
        recording.finish_round()
        now += 1000
    recording.write()
    times = [float(t.strip(":")) for t in sonde("script", "--ns", "-F", "time").stdout.split()]
    assert len(times) == 36000 and times == sorted(times)


@pytest.mark.parametrize("id_field", [pd.ID, pd.IDENTIFIER])
def test_several_events(id_field):
    recording = two_libraries(sample_type=pd.PLAIN | id_field)
    faults = recording.add_event("page-faults", 1, 2)
    recording.sample(7, 0x20010, event=faults, period=5)
    recording.write()
    events = sonde_json("report", "--sort", "dso")["events"]
    assert [(e["name"], e["samples"]) for e in events] == [("cpu-clock", 40), ("page-faults", 1)]
    assert sonde("export", "-e", "page-faults", "--weight", "period").stdout == \
        "app;two.so+0x10 5\n"


def test_group_members_get_the_differences_of_their_counters():
    recording = Recording(pd.PLAIN | pd.ID | pd.READ, read_format=4 | 8)
    recording.add_event("page-faults", 1, 2)
    for clock, faults in (100, 7), (250, 7), (300, 10):
        recording.sample(7, 1, read=[2, clock, 1, faults, 2])
    recording.write()
    events = sonde_json("report")["events"]
    assert [(e["samples"], e["period"]) for e in events] == [(3, 300), (2, 10)]
    assert sonde_json("info")["samples"] == 3


def test_lost_and_throttled_samples_are_told():
    recording = two_libraries()
    recording.side_record(2, recording.pack("QQ", 1, 8), 7)
    recording.side_record(13, recording.pack("Q", 2), 7)
    recording.side_record(5, bytes(24), 7)
    recording.write()
    assert sonde_json("info")["lost"] == 10
    warnings = sonde("report").stderr
    assert "10 samples (20.0%) were lost" in warnings and "throttled" in warnings


def test_a_file_cut_anywhere_gives_its_whole_records():
    recording = two_libraries()
    whole, size = recording.as_file(), len(recording.records[-1])
    first = whole.index(recording.records[3])
    for cut in [*range(0, first, 37), *range(first, len(whole), 97)]:
        Path("perf.data").write_bytes(whole[:cut])
        result = sonde("info", "--json", status=None)
        assert result.returncode in (0, 1) and result.stderr, cut
        if cut >= first:
            assert json.loads(result.stdout)["samples"] == min(40, (cut - first) // size), cut


def test_file_of_a_killed_perf():
    recording = two_libraries()
    whole = bytearray(recording.as_file())
    whole[48:56] = bytes(8)
    Path("perf.data").write_bytes(whole[:whole.index(recording.records[-1]) + 20])
    result = sonde("info", "--json")
    assert json.loads(result.stdout)["samples"] == 39
    assert "not finished" in result.stderr


@pytest.mark.parametrize("form", ["as_file", "as_pipe"])
def test_damage_never_crashes(form):
    chance = random.Random(form)
    recording = two_libraries(sample_type=pd.PLAIN | pd.IDENTIFIER | pd.REGS_USER | pd.STACK_USER,
                              registers=pd.X86_64_REGISTERS, stack_size=64)
    del recording.records[6:]
    recording.sample(7, 0x10010, registers=[0x10010] * 20, stack=bytes(range(64)))
    recording.fork(8, 7)
    recording.mmap(-1, 2**63, 4096, "[kernel.kallsyms]_text", 2**63)
    recording.sample(8, 2**63 + 5, [pd.KERNEL, 2**63 + 5], in_kernel=True)
    recording.list_build_id("/missing/one.so", "ab" * 20)
    whole = getattr(recording, form)()
    for turn in range(120):
        damaged = bytearray(whole)
        for _ in range(chance.choice([1, 4, 20])):
            damaged[chance.randrange(8, len(whole))] = chance.choice([0, 1, 9, 127, 255])
        Path("perf.data").write_bytes(damaged)
        result = sonde(["report", "script", "info", "export"][turn % 4], status=None, timeout=30)
        assert result.returncode in (0, 1), (turn, result.stderr)


def test_perf_pipe_and_threads_directory():
    need("perf")
    need_perf_events()
    program = build("two_functions.c")
    with subprocess.Popen(["perf", "record", "-q", "--no-bpf-event", "--user-callchains", "-g",
                           "-e", "cpu-clock", "-o", "-", program],
                          stdout=subprocess.PIPE) as recorder:
        piped = subprocess.run([SONDE, "export", "-i", "-"], stdin=recorder.stdout, check=True,
                               capture_output=True, text=True).stdout
    assert "heavy " in piped and "light " in piped
    for compression in [], ["-z"]:
        folder = perf_record("--threads", *compression, "--", program, output=f"d{compression}")
        names = perf("script", "-i", folder, "-F", "ip,sym").stdout.split()
        counts = samples_by("symbol", folder)
        assert counts["heavy"] == names.count("heavy") > counts["light"] == names.count("light") > 0


def test_filtered_shares_are_perfs():
    two_libraries().write()
    for percentage, share in ("absolute", "25.00%"), ("relative", "100.00%"):
        arguments = ["report", "--stdio", "--no-children", "-g", "none", "--sort", "dso,comm",
                     "-d", "two.so", "--percentage", percentage]
        assert share in perf(*arguments).stdout and share in sonde(*arguments).stdout
    assert "10 of 40 samples" in sonde("report", "-d", "two.so").stdout


def test_a_bad_kernel_table_is_named_even_if_not_needed():
    two_libraries().write()
    Path("table").write_text("no table\n")
    assert "not using --kallsyms table" in sonde("report", "--kallsyms", "table").stderr
