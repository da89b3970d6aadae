"""A program's arguments stay out of what is made to be passed on."""
import pytest

from disclosure import unpacked
from support import build, need_perf_events, perf, perf_record, record, sonde, sonde_record

SECRET = "--password=hunter2"
VIEWS = ["flame -o out.html", "flame -o out.svg", *(
    f"export --format {name} -o out" for name in ("firefox", "speedscope", "callgrind"))]
UNTITLED = ["export --format pprof -o out", "export --format folded -o out",
            "flame -i perf.data -i perf.data -o out.html", "diff perf.data perf.data -o out.html",
            "diff perf.data perf.data -o out.svg", "archive --symbols-only -o out.sonde"]


def made_by(view, *more):
    sonde(*view.split(), *more)
    return unpacked(view.split()[-1])


@pytest.mark.parametrize("recorder", [record, perf_record])
def test_only_the_name_unless_asked(recorder):
    recorder("-g", "--", build("two_functions.c", output="a-long-name-for-a-program"), SECRET)
    if recorder is perf_record and SECRET not in perf("report", "--header-only").stdout:
        pytest.skip("this perf records no command line")
    for view in VIEWS + UNTITLED:
        assert b"hunter2" not in made_by(view), view
    for view in VIEWS:
        assert b"a-long-name-for-a-program" in made_by(view), view
        assert f"program {SECRET}".encode() in made_by(view, "--arguments"), view


def test_the_programs_own_double_dash_does_not_start_a_command():
    need_perf_events()
    sonde_record(build("two_functions.c"), "--", "hunter2")
    for view in VIEWS:
        assert b"hunter2" not in made_by(view), view


def test_archive_says_when_it_has_them():
    record("--", build("two_functions.c"), SECRET)
    assert "arguments" in sonde("archive").stdout and b"hunter2" in unpacked("perf.sonde")
    assert "arguments" not in sonde("archive", "--symbols-only").stdout
