"""dyndbg on a saved control file. tests/vm/guest_dyndbg.py switches a real kernel's sites."""
import random
from pathlib import Path

import pytest

from support import sonde, sonde_json

CONTROL = r'''# filename:lineno [module]function flags format
drivers/net/toy/rx.c:40 [toy_net]toy_receive =_ "qp#%d no buffer fits key %#x\n"
drivers/net/toy/rx.c:55 [toy_net]toy_receive =pmf "dropped %zu bytes from %pI4\012"
drivers/net/toy/tx.c:12 [toy_net]toy_send =_ "start; \"%s\"\n"
drivers/net/toy/tx.c:12 [toy_net]toy_send =_ "end\n"
drivers/net/toy/tx.c:90 [toy_net]toy_trace =_ "%s: %d\n"
drivers/gpu/easel/paint.c:7 [easel]paint =_ "brush 0x%x, colour 0x%x\n" class:EASEL_CORE
init/start.c:3 [start]toy_net =_ "a function named as a module\n"
'''


@pytest.fixture(autouse=True)
def control(scratch):
    Path("control").write_text(CONTROL)


def listed(*words):
    sites = sonde_json("dyndbg", "list", "-i", "control", *words)["sites"]
    return [f"{Path(site['file']).name}:{site['line']}" for site in sites]


def commands(*words):
    return sonde("dyndbg", *words, "-i", "control", "--dry-run").stdout.splitlines()


@pytest.mark.parametrize("words, expected", [
    (["easel"], ["paint.c:7"]),
    (["easel.ko"], ["paint.c:7"]),
    (["--module", "toy-n*", "--function", "*receive"], ["rx.c:40", "rx.c:55"]),
    (["--function", "toy_net"], ["start.c:3"]),
    (["toy_trace", "paint"], ["paint.c:7", "tx.c:90"]),
    (["rx.c"], ["rx.c:40", "rx.c:55"]),
    (["rx.c:41-60"], ["rx.c:55"]),
    (["--file", "gpu/"], ["paint.c:7"]),
    (["--on"], ["rx.c:55"]),
    (["No Buffer"], ["rx.c:40"]),
    (["fits key 0x2a"], ["rx.c:40"]),
    (["brush 0x5, colour 0xf9"], ["paint.c:7"]),
    (["[  12.5] toy_net: dropped 60 bytes from 10.0.0.1\r"], ["rx.c:55"]),
])
def test_sites_are_chosen(words, expected):
    assert listed(*words) == expected


def test_a_site_is_described():
    assert sonde_json("dyndbg", "list", "-i", "control", "rx.c:55")["sites"] == [{
        "module": "toy_net", "file": "drivers/net/toy/rx.c", "line": 55, "function": "toy_receive",
        "format": "dropped %zu bytes from %pI4\n", "flags": "pmf", "on": True, "class": None}]


def test_only_sites_that_would_change_get_a_command():
    prefix = "module toy_net file drivers/net/toy/rx.c line"
    assert commands("on", "rx.c") == [f"{prefix} 40 func toy_receive +p"]
    assert commands("off", "rx.c") == [f"{prefix} 55 func toy_receive -p"]


def test_a_class_is_named_and_two_sites_on_a_line_are_told_apart():
    assert commands("on", "easel")[0].endswith("line 7 class EASEL_CORE +p")
    assert commands("on", "start;")[0].endswith(r"line 12 format ^start\073\040\042%s\042\012 +p")


def test_a_path_may_hold_what_would_split_a_command():
    Path("control").write_text(CONTROL.replace("drivers/gpu/", "/home/my work;#2/"))
    assert listed("my work*/") == ["paint.c:7"]
    assert " file /home/my?work??2/easel/paint.c line 7 " in commands("on", "easel")[0]


@pytest.mark.parametrize("words, advice", [
    (["mlx5_0:dump_cqe:275:(pid 0): dump error cqe"], "explain --follow --expect"),
    (["--function", "dump_cqe"], "--function mlx5_poll_one"),
    (["--module", "absent"], "modprobe"),
    (["link is up: 1000"], "printed unconditionally"),
    (["easel", "rx.c"], "none matches them all"),
])
def test_no_match_says_what_else_to_do(words, advice):
    assert advice in sonde("dyndbg", "on", "-n", "-i", "control", *words, status=1).stderr


@pytest.mark.parametrize("words", [[], ["on"], ["on", ""], ["on", "easel"], ["list", "--for", "1"]])
def test_wrong_usage_changes_nothing(words):
    sonde("dyndbg", "-i", "control", *words, status=2)
    assert Path("control").read_text() == CONTROL


def test_a_pasted_copy_gives_the_same_sites():
    clean = listed()
    Path("control").write_text("Here it is:\r\n\r\n" + "".join(
        f"> {line} \r\n" for line in CONTROL.splitlines()))
    assert listed() == clean and len(clean) == 7


def test_a_wrapped_line_is_refused():
    Path("control").write_text(CONTROL.replace("fits key", "fits\nkey"))
    assert "control:2:" in sonde("dyndbg", "list", "-i", "control", status=1).stderr


def test_damaged_files_give_sites_or_an_error_and_no_control_characters():
    chance = random.Random(8)
    for _ in range(40):
        damaged = bytearray(CONTROL.encode())
        for _ in range(6):
            damaged[chance.randrange(len(damaged))] = chance.choice(b'\\"%[]:= 0\x1b\xff(*')
        Path("control").write_bytes(damaged)
        result = sonde("dyndbg", "list", "-i", "control", "*", chance.choice(["e", "key 1"]),
                       status=None)
        assert result.returncode in (0, 1) and "\x1b" not in result.stdout + result.stderr
