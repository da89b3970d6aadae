"""A recording, a binary or a log can name any file as its source. Which of them are shown?"""
import os
import shutil
import socket
import time
from pathlib import Path

import pytest

from disclosure import page, unpacked
from perfdata_builder import USER, Recording
from support import (NOBODY, SONDE, as_ordinary_user, build, need_root, perf_record, record, run,
                     sonde)

CODE = "int main(void) {\n for (volatile long i = 0; i < 60000000; i++) ; /* hunter2 */\n}\n"


def program(compiler="gcc", named=None):
    """Its source is own/main.c, which the debug data may call something else."""
    Path("own").mkdir(exist_ok=True)
    Path("own/main.c").write_text(CODE)
    Path("named.c").write_text(f'#line 1 "{named}"\n{CODE}')
    return build(Path("named.c" if named else "own/main.c").resolve(), "-no-pie", "-gdwarf-5",
                 compiler=compiler, output="app")


def shown_by(*arguments, **options):
    """The commands that give the source away."""
    sonde("archive", "--sources", "-o", "packed.sonde", *arguments, **options)
    outputs = {"flame": page(*arguments, **options)[0], "archive": unpacked("packed.sonde"),
               "annotate": sonde("annotate", "main", *arguments, **options).stdout.encode()}
    return {name for name, content in outputs.items() if b"hunter2" in content}


ALL = {"flame", "annotate", "archive"}


def without_stamp(path="perf.data"):
    """As the first release wrote it. The file stays the same one, with the same date."""
    status = os.stat(path)
    with open(path, "r+b") as file:
        content = file.read().replace(b"file_stamp", b"other_fact")
        file.seek(0)
        file.write(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def released_record(*arguments):
    record(*arguments)
    without_stamp()


@pytest.mark.parametrize("recorder", [record, perf_record, released_record])
def test_an_own_recording_needs_no_flag_but_a_copy_does(recorder):
    recorder("-g", "--", program())
    assert shown_by() == ALL
    shutil.copy("perf.data", "fetched.data")
    shutil.copy2("perf.data", "unpacked.data")
    os.rename("perf.data", "renamed.data")
    assert shown_by("-i", "renamed.data") == ALL
    for copy in "fetched.data", "unpacked.data":
        assert not shown_by("-i", copy)
    assert "is a copy" in (said := page("-i", "fetched.data")[1]) and "--source-dir" in said
    assert shown_by("-i", "fetched.data", "--source-dir", "own") == ALL
    assert b"hunter2" in page("-i", "renamed.data", "-i", "renamed.data")[0]
    for first, second in ("renamed.data", "fetched.data"), ("fetched.data", "renamed.data"):
        assert b"hunter2" not in page("-i", first, "-i", second)[0]


@pytest.mark.parametrize("options", ["--overwrite", "--switch-output=1h", "-z"])
def test_every_kind_of_own_file(options):
    record(options, "--", program())
    assert shown_by("-i", *Path().glob("perf.data*")) == ALL


def test_a_copy_over_an_own_recording():
    record("--", program(), output="theirs.data")
    record("--", "true")
    shutil.copyfile("theirs.data", "perf.data")
    assert not shown_by()


def test_a_slow_download_with_this_hosts_name_and_a_local_binary():
    binary = program()
    main = next(int(line.split()[0], 16) for line in run("nm", binary).stdout.splitlines()
                if line.endswith(" main"))
    recording = Recording(hostname=socket.gethostname())
    recording.map_program(7, binary)
    recording.sample(7, main, [USER, main], time=10**17)
    with open("perf.data", "wb") as file:
        time.sleep(0.1)
        file.write(recording.as_file())
    assert not shown_by()
    assert shown_by("--source-dir", ".") == ALL


def test_an_archive_gets_only_its_own_sources():
    record("--", program())
    sonde("archive", "-o", "bare.sonde")
    sonde("archive", "--sources", "-o", "whole.sonde")
    assert not shown_by("-i", "bare.sonde")
    assert "--source-dir" in sonde("annotate", "-i", "bare.sonde").stderr
    assert "--source-dir" in sonde("archive", "-i", "bare.sonde", "--sources").stderr
    there = page("-i", "bare.sonde")[0]
    shutil.rmtree("own")
    assert page("-i", "bare.sonde")[0] == there, "the page tells whether the file exists"
    assert shown_by("-i", "whole.sonde") == ALL


def test_a_public_archive_does_not_take_a_file_of_the_same_name():
    record("--", program())
    sonde("archive", "--symbols-only", "-o", "public.sonde")
    shutil.copy("own/main.c", "main.c")
    assert b"hunter2" not in page("-i", "public.sonde")[0]
    assert b"hunter2" in page("-i", "public.sonde", "--source-dir", ".")[0]


def test_a_checksum_vouches_for_a_file():
    record("--", program("clang"))
    sonde("archive", "-o", "bare.sonde")
    assert shown_by("-i", "bare.sonde") == ALL
    assert "hunter2" in sonde("where", "app", "main").stdout
    Path("own/main.c").write_text(CODE + "\n")
    assert not shown_by("-i", "bare.sonde")
    assert "hunter2" not in sonde("where", "app", "main").stdout


@pytest.mark.parametrize("named", ["{}/allowed/../own/main.c", "/../own/main.c", "/link.c",
                                   "{}/allowed/folder/main.c", "{}/allowed-not/main.c"])
def test_no_way_out_of_a_named_folder(named):
    record("--", program(named=named.format(Path.cwd())))
    Path("allowed").mkdir()
    Path("allowed/link.c").symlink_to("../own/main.c")
    Path("allowed/folder").symlink_to("../own")
    shutil.copytree("own", "allowed-not")
    sonde("archive", "-o", "bare.sonde")
    for flag in "--source-dir", "--symfs":
        assert not shown_by("-i", "bare.sonde", flag, "allowed")
    assert "hunter2" not in sonde("where", "--source", "allowed", "app", "main").stdout


@pytest.mark.parametrize("name, text, is_shown", [
    ("main.c", CODE, True), ("notes.txt", CODE, False),
    ("other.c", CODE.replace("main", "other"), False)])
def test_where_shows_only_code_that_has_the_function(name, text, is_shown):
    program(named=Path(name).resolve())
    Path(name).write_text(text)
    shown = sonde("where", "app", "main").stdout
    assert ("hunter2" in shown, "--source DIR" in shown) == (is_shown, not is_shown)


def test_a_file_that_only_a_log_names_needs_a_folder():
    program()
    log = (f"------------[ cut here ]------------\nWARNING: CPU: 0 PID: 7 at {Path.cwd()}"
           "/own/main.c:2 probe+0x10/0x20\n---[ end trace 0000000000000000 ]---\n")
    text = sonde("explain", input=log).stdout
    assert "hunter2" not in text and "--source DIR" in text
    assert "hunter2" in sonde("explain", "--source", "own", input=log).stdout


@pytest.mark.parametrize("recorder", [record, perf_record])
def test_root_records_and_the_user_reads(recorder):
    need_root("to record for another user")
    recorder("--", program(), env={**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": "100"})
    options, own_sonde = as_ordinary_user()
    assert "hunter2" in run(own_sonde, "annotate", "main", **options).stdout
    assert "hunter2" not in run(SONDE, "annotate", "main").stdout
