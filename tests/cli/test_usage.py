"""Help, man pages and the answers to mistakes, for every command there is."""
import os
import re
from pathlib import Path

import pytest

from support import BUILD, ROOT, need, need_perf_events, need_tracepoint, run, sonde
from usage import PAGES, check_parses, command_lines, commands, shell_text

COMMANDS = commands()


def long_options(help_text):
    return re.findall(r"^  (?:-., |    )(--[a-z-]+)", help_text, re.M)


def test_the_version_is_the_projects():
    version = re.search(r"sonde VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    for arguments in ["--version"], ["version"], ["report", "--version"]:
        assert sonde(*arguments).stdout == f"sonde {version}\n"


def test_every_registered_command_is_listed():
    sources = "".join(path.read_text() for path in ROOT.glob("src/cli/commands/*.c")
                      if not path.stem.endswith("_left_out"))
    assert sorted(COMMANDS) == sorted(re.findall(r'^COMMAND\(\d+, "(\w+)"', sources, re.M))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_ends_with_examples_that_parse(command):
    text = sonde(command, "--help").stdout
    assert text == sonde("help", command).stdout == sonde(command, "-h").stdout
    examples = text.split("\nExamples:\n")[1]
    assert all(line.startswith("  ") for line in examples.splitlines()), "a line was wrapped"
    shown = list(command_lines(examples))
    assert any(words[0] == command for words in shown)
    for words in shown:
        check_parses(words)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_man_page_has_every_option_and_example(command):
    need("man")
    Path("page.1").write_text(sonde("--manual", command).stdout)
    page = run("man", "--warnings", "-l", "page.1", env={**os.environ, "MANWIDTH": "200"})
    assert page.stderr == ""
    text = sonde(command, "--help").stdout
    for wanted in long_options(text) + text.split("\nExamples:\n")[1].splitlines():
        assert wanted.strip() in page.stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_a_mistyped_command_or_flag_gets_the_right_one(command):
    swapped = command[0] + command[2] + command[1] + command[3:]
    slip = swapped if swapped != command else command + "s"
    assert f"did you mean '{command}'?" in sonde(slip, status=2).stderr
    flag = max(long_options(sonde(command, "--help").stdout), key=len)
    result = sonde(command, flag[:3] + flag[4:], status=2)
    assert f"did you mean '{flag}'?" in result.stderr and result.stdout == ""


@pytest.mark.parametrize("line, meant", [
    ("--verison", "--version"), ("help reprot", "report"), ("flamegraph", "flame"),
    ("report --sotr=dso", "--sort"), ("report -stdio", "--stdio"), ("report -json", "--json"),
    ("report -children", "--children"), ("record -F 99 -go x -output=x true", "--output"),
    ("flame --event x -output a.html", "--output"), ("record -z 3 true", "-z3"),
    ("record --switch-output 10m true", "--switch-output=10m"),
    ("explain --expect REM_ACESS_ERR", "REM_ACCESS_ERR"),
    ("report --no_children", "--no-children"), ("report --sort dso,symbl", "symbol"),
    ("report -g calee", "callee"), ("report --percentage relativ", "relative"),
    ("script -F +srclin", "srcline"), ("export --format speedscop", "speedscope"),
    ("export --weight periods", "period"), ("annotate -M Intel", "intel"),
    ("record --call-graph drawf true", "dwarf"), ("record --sampler ptarce true", "ptrace"),
    ("record -j any_cal true", "any_call"), ("record -b --branch-sampler soft true", "software"),
    ("stat --region-scope threads true", "thread"), ("stat -e page-fault true", "page-faults"),
    ("cache lsit", "list"), ("cache prune --max-szie 1M", "--max-size"),
    ("dyndbg lsit", "list"), ("dyndbg on --modlue x", "--module"),
])
def test_a_slip_is_corrected(line, meant):
    assert f"did you mean '{meant}'?" in sonde(*line.split(), status=2).stderr


@pytest.mark.parametrize("line", [
    "xyzzy", "report --xyzzy", "report -Z", "report --sort", "report --json=1", "report --c",
    "doctor now", "export --format xyzzy", "x" * 5000, "report --" + "x" * 5000, "verbs",
], ids=lambda line: line[:24])
def test_nothing_far_fetched_is_suggested(line):
    message = sonde(*line.split(), status=2).stderr
    assert message.startswith("sonde") and "did you mean" not in message


def test_values_and_a_programs_words_may_look_like_flags():
    need_perf_events()
    assert sonde("record", "-k", "mono", "-go", "-output", "echo", "-event").stdout == "-event\n"
    assert Path("-output").exists()


def test_a_mistyped_tracepoint_is_corrected():
    need_tracepoint("sched:sched_switch")
    message = sonde("stat", "-e", "sched:sched_swich", "true", status=2).stderr
    assert "did you mean 'sched:sched_switch'?" in message


def test_perfs_other_commands_lead_to_the_table():
    table = (ROOT / "docs/reference/perf.md").read_text().split("## Flags")[0]
    theirs = re.findall(r"`([-\w]+)`", " ".join(re.findall(r"^\| (`.*?) \|", table, re.M)))
    lacking = set(theirs) - {*commands(), "help", "version"}
    assert "evlist" in lacking
    for name in lacking:
        assert "docs/reference/perf.md" in sonde(name, status=2).stderr


def test_checking_the_usage_runs_nothing():
    sonde("--check-usage", "record", "--", "touch", "ran")
    assert not os.listdir()
    with pytest.raises(AssertionError):
        check_parses(["report", "--sort", "colour"])


def anchors(page):
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", page.read_text(), re.M)]


@pytest.mark.skipif(BUILD != ROOT / "build", reason="the plain build is enough for the docs")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_docs_name_only_what_exists(page):
    for words in command_lines(shell_text(page)):
        check_parses(words)
    text = page.read_text()
    for command, rest in re.findall(r"`(?:sudo )?sonde ([a-z]+)([^`]*)`", text):
        assert command in COMMANDS + ["help", "version"]
        for flag in re.findall(r"(?<![\w-])--[a-z-]+", rest.split(" -- ")[0]):
            assert flag in sonde("help", command).stdout, (command, flag)
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", text):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)
    for path in re.findall(r"`((?:src|tests|scripts|bench|cmake|demo)/[\w./-]+)`", text):
        assert "NAME" in path or (ROOT / path).exists(), path
    readme = ROOT / "README.md"
    assert page == readme or f"({page.relative_to(ROOT)})" in readme.read_text()


@pytest.mark.parametrize("command", ["flame", "diff"])
def test_a_page_never_gets_a_pictures_name(command):
    assert "NAME.svg" in sonde(command, "-o", "graph.PNG", status=2).stderr
    assert not os.listdir()


def test_the_table_of_perfs_flags_is_true():
    table = (ROOT / "docs/reference/perf.md").read_text().split("## Flags")[1]
    rows = re.findall(r"^\| `(\w+)` \| `(.*?)` \|.*\| `(.*?)`", table, re.M)
    assert len(rows) == table.count("\n| `")
    for command, shared, lacking in rows:
        offered = sonde("--complete", command, "-").stdout
        for flag in lacking.split():
            assert f"\n{flag} " not in offered, (command, flag)
        for flag in shared.split():
            # A few are accepted without being offered.
            assert f"\n{flag} " in offered or sonde("--check-usage", command, flag)
