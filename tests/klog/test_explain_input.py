"""The same log gives the same reports however it arrives."""
import gzip
import itertools
import lzma
import random
import select
import signal
import subprocess
from pathlib import Path

import pytest

from kernel_logs import FORMS, MESSAGES, dmesg, prefixed, terminal_wrapped, with_caller
from support import SONDE, sonde, sonde_json
from test_explain import KEYS, explained, reports

ALL = "".join(MESSAGES.values())
# A wrap inside free text cannot be told from a space.
FREE_TEXT = ("headline", "message", "panic", "device")


def essence(found, without=()):
    return [{key: value for key, value in report.items()
             if key not in ("time", "log_line", "objects", *without)} for report in found]


@pytest.fixture(scope="module")
def alone():
    return {name: reports(text)[0] for name, text in MESSAGES.items()}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_paste_gives_the_same_reports(form, alone):
    without = FREE_TEXT if form.startswith(("mail", "terminal")) else ()
    assert essence(reports(FORMS[form](ALL)), without) == essence(alone.values(), without)


@pytest.mark.parametrize("width", [72, 76, 80, 81, 100])
def test_a_lone_report_without_prefixes_may_be_wrapped_inside_words(width, alone):
    names = "hung-task", "kasan-4.4", "kasan-stack", "oops-arm64", "warning", "cqe-ethernet"
    for name in names:
        found = reports(terminal_wrapped(MESSAGES[name], width))
        assert essence(found, FREE_TEXT) == essence([alone[name]], FREE_TEXT), name


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress,
                                  lambda data: data.decode().encode("utf-16")])
def test_compressed_and_utf16_files_are_read(pack, alone):
    Path("log").write_bytes(pack(dmesg(ALL).encode()))
    assert essence(sonde_json("explain", "log")["reports"]) == essence(alone.values())


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_keeps_text_that_is_not_ascii(encoding):
    log = dmesg(MESSAGES["hung-task"]).replace("toy writer", "плеер😀")
    Path("log").write_bytes(f"\ufeff{log}".encode(encoding))
    assert "плеер😀" in sonde("explain", "log").stdout


def test_a_damaged_archive_gives_what_it_has_and_fails():
    Path("log.gz").write_bytes(gzip.compress((ALL * 20).encode())[:-40])
    result = sonde("explain", "log.gz", status=1)
    assert "cannot decompress" in result.stderr and "toy_post_send" in result.stdout


def test_a_path_that_is_no_log_is_refused():
    assert "No such file" in sonde("explain", "absent", "--json", status=1).stderr
    assert "is a folder" in sonde("explain", ".", status=1).stderr


def test_an_overlong_line_is_cut_and_the_rest_is_read():
    result = sonde("explain", input="x " * 500000 + "\n" + MESSAGES["warning"])
    assert "refcount_warn_saturate" in result.stdout and "lines are read up to 6" in result.stderr


def test_different_reports_past_the_limit_are_counted():
    log = "".join(f"WARNING: CPU: 0 PID: 1 at a.c:{n} f+0x1/0x9\n" for n in range(1, 10008))
    assert "Not shown: 7 reports" in explained(log)


@pytest.mark.parametrize("lines, is_cut_short", [(99000, False), (100010, True)])
def test_a_report_ends_at_its_limits(lines, is_cut_short):
    endless = ("WARNING: CPU: 0 PID: 1 at a.c:1 f+0x1/0x9\nCall Trace:\n" + " g+0x1/0x9\n" * lines +
               "---[ end trace 0000000000000000 ]---\n")
    first, second = reports(endless + MESSAGES["ubsan"])
    assert len(first["stacks"][0]["trace"]) == 1024 and first["is_cut_short"] == is_cut_short
    assert second["kind"] == "ubsan" and "is_past_limit" not in second


@pytest.mark.parametrize("frames, stacks, is_past",
                         [(1024, 1, False), (1025, 1, True), (1, 64, False), (1, 65, True)])
def test_frames_that_are_left_out_are_mentioned(frames, stacks, is_past):
    log = "rcu: INFO: rcu_sched detected stalls on CPUs/tasks:\n" + "".join(
        f"NMI backtrace for cpu {cpu}\nCall Trace:\n" + " g+0x1/0x9\n" * frames
        for cpu in range(stacks))
    (report,) = reports(log)
    assert report.get("is_past_limit", False) == is_past
    assert ("first 1024 frames and 64 stacks" in explained(log)) == is_past


def merged(chance, texts):
    """Each text's lines stay in order."""
    lines = [iter(text.splitlines(keepends=True)) for text in texts]
    turns = [n for n, text in enumerate(texts) for _ in text.splitlines()]
    chance.shuffle(turns)
    return "".join(next(lines[n]) for n in turns)


@pytest.mark.parametrize("seed", range(25))
def test_reports_that_caller_ids_or_hosts_tell_apart_can_be_mixed_at_random(seed, alone):
    chance = random.Random(seed)
    names = chance.sample(sorted(MESSAGES), 4)
    texts = [with_caller(MESSAGES[name], f"T{n}") if seed % 2 else
             prefixed(f"Mar  4 09:15:07 node{n} kernel: ")(MESSAGES[name])
             for n, name in enumerate(names)]
    found = essence(reports(merged(chance, texts)))
    assert len(found) == len(names)
    assert [name for name in names if essence([alone[name]])[0] not in found] == []


@pytest.mark.parametrize("first, second", [
    ("warning", "warning-condition"), ("oops-null", "oops-4.4"), ("lockup-soft", "lockup-hard"),
    ("kasan-stack", "oops-null"), ("kasan-freed", "kasan-global"), ("warning", "lockup-soft"),
    ("oops-arm64", "lockup-rcu"), ("cqe-words", "cqe-offsets"), ("cqe-ucx", "kasan-stack"),
])
def test_two_cpus_without_caller_ids_keep_their_places(first, second, alone):
    def keys(found):
        return sorted([str(report.get(key)) for key in KEYS] for report in found)
    turns = itertools.zip_longest(MESSAGES[first].splitlines(keepends=True),
                                  MESSAGES[second].splitlines(keepends=True), fillvalue="")
    found = reports(dmesg("".join(itertools.chain(*turns))))
    assert keys(found) == keys([alone[first], alone[second]])


@pytest.mark.parametrize("seed", range(5))
def test_other_messages_between_the_lines_change_nothing(seed, alone):
    chatter = ["eth0: link up, 1000 Mbps", "usb 1-1: new device number 4", "audit: type=1400 ok",
               "nvme nvme0: queue 3: timeout request 0x1c"]
    chance = random.Random(seed)
    log = merged(chance, [ALL, "\n".join(chance.choices(chatter, k=80)) + "\n"])
    assert essence(reports(dmesg(log)), ["message"]) == essence(alone.values(), ["message"])


@pytest.mark.parametrize("seed", range(5))
def test_a_log_that_ends_at_any_byte_gives_no_wrong_name(seed, alone):
    chance = random.Random(seed)
    for name in chance.sample(sorted(set(MESSAGES) - {"kasan-decoded"}), 12):
        log = dmesg(MESSAGES[name])
        for report in reports(log[:chance.randrange(len(log))]):
            for key in ("kind", "function", "offset", "module", "status", "qpn"):
                assert report.get(key) in (None, alone[name].get(key)), (name, key)


def read_until(process, words):
    text = b""
    while words.encode() not in text:
        assert select.select([process.stdout], [], [], 60)[0], text
        more = process.stdout.read1()
        assert more, text
        text += more
    return text.decode()


def test_follow_shows_reports_as_a_file_grows_and_is_rotated():
    log = Path("kern.log")
    log.write_text(dmesg(MESSAGES["warning"]))
    with subprocess.Popen([SONDE, "explain", "--follow", log, "--expect", "REM_ACCESS_ERR"],
                          stdout=subprocess.PIPE) as process:
        try:
            read_until(process, "refcount_warn_saturate")
            with log.open("a") as file:
                file.write(dmesg(MESSAGES["cqe-offsets"] + MESSAGES["cqe-words"]))
            assert "REM_ACCESS" not in read_until(process, "MW_BIND_ERR")
            log.rename("kern.log.1")
            log.write_text(dmesg(MESSAGES["warning"] + MESSAGES["oops-null"]))
            read_until(process, "toy_set_mode")
        finally:
            process.send_signal(signal.SIGINT)
        rest = process.stdout.read().decode()
    assert process.returncode == 0
    assert "2 times in all" in rest and "not shown: 1 REM_ACCESS_ERR" in rest


def test_a_long_wrapped_log_gives_the_same_reports_in_every_part():
    part = FORMS["terminal"](ALL)
    assert essence(reports(part * 30)) == essence(reports(part)) * 30


@pytest.mark.parametrize("title, header", [
    ("BUG: KASAN: use-after-free in toy_get", "BUG: KASAN: use-after-free in toy_get+0x1/0x9"),
    ("UBSAN: shift-out-of-bounds in toy_get", "UBSAN: shift-out-of-bounds in toy.c:1:2"),
    ("INFO: task hung in toy_get", "INFO: task toy:7 blocked for more than 120 seconds."),
    ("general protection fault in toy_get", "general protection fault: 0000 [#1] SMP"),
])
def test_a_title_does_not_run_into_the_report_below_it(title, header):
    report = f"{header}\nCall Trace:\n toy_get+0x1/0x9\n"
    assert essence(reports(f"{title}\n\n{report}")) == essence(reports(report))


def test_a_decoded_header_may_be_wrapped_after_a_slash():
    (report,) = reports("BUG: KASAN: use-after-free in toy_peek drivers/toy/\nring.c:41 [inline]\n"
                        "BUG: KASAN: use-after-free in toy_get+0x1/0x9\ndrivers/toy/ring.c:59\n")
    assert (report["bug"], report["function"]) == ("use-after-free", "toy_get")
    assert report["logged_position"]["file"] == "drivers/toy/ring.c"


def test_a_filled_paragraph_keeps_the_access():
    (report,) = reports("BUG: KASAN: use-after-free in toy_get+0x1/0x9 Read of size 2 at addr\n"
                        "ffff888100002110 by task toy/38\n")
    assert (report["access"], report["size"], report["pid"]) == ("read", 2, 38)


def test_a_trimmed_oops_at_the_same_place_keeps_its_function():
    oops = "Oops: 0000 [#1] SMP\nRIP: 0010:toy_get+0x1/0x9\n---[ end trace 0 ]---\n"
    assert [report["function"] for report in reports(oops * 2)] == ["toy_get"] * 2


def test_prose_that_ends_in_a_colon_is_no_register_that_takes_the_next_line():
    log = "WARNING: CPU: 0 PID: 1 at a.c:1 f+0x1/0x9\nThen:\nBUG: KASAN: double-free in g+0x1/0x9\n"
    assert [report["function"] for report in reports(log)] == ["f", "g"]
