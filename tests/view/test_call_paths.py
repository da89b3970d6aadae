"""The report's hottest call paths: only calls that repeat themselves are folded, and it shows."""
import random
import re
from pathlib import Path

from known_profile import PID, Program
from perfdata_builder import USER, Recording
from support import sonde


def hottest(*arguments):
    """Each line's share and path, with continued lines joined."""
    text = sonde("report", *arguments).stdout.split("Hottest call paths")[1].split("\n\n")[0]
    assert max(map(len, text.splitlines())) <= 100
    return re.findall(r"(?m)^ *([\d.]+)% [ |`-]*(.*)", re.sub(r"\n[ |]* > ", " > ", text))


def paths_of(app, *stacks):
    app.write(stacks=[(PID, stack.split(), 10) for stack in stacks])
    return hottest()


def test_a_dispatcher_is_no_recursion():
    assert paths_of(Program(), "main walk parse walk render walk hash") == [
        ("100.0", "main > walk > parse > walk > render > walk > hash")]


def test_repeats_are_folded_and_marked():
    app = Program()
    assert paths_of(app, "main walk hash", "main walk walk walk hash") == [
        ("100.0", "main > walk [repeats] > hash")]
    assert paths_of(app, "main parse walk hash", "main parse walk parse walk parse walk hash") == [
        ("100.0", "main > parse > walk [repeats from parse] > hash")]
    assert paths_of(app, "main parse walk walk parse walk hash") == [
        ("100.0", "main > parse > walk [repeats] > hash")]


def test_a_cycle_through_a_dispatcher_starts_at_the_dispatcher():
    assert paths_of(Program(), "main walk parse walk render walk parse walk render hash") == [
        ("100.0", "main > walk > parse > walk > render [repeats from walk > parse] > hash")]


def test_two_long_names_are_not_joined_into_one():
    first, last = "first_" + "a" * 70, "last_" + "b" * 70
    app = Program(renamed=[("main", first), ("hash", last)])
    (_, path), = paths_of(app, f"{first} walk {last}")
    assert re.fullmatch(r"first_a+\.\.\.a+ > \.\.\. > last_b+\.\.\.b+", path)


def test_every_call_that_is_shown_happened():
    app, chance = Program(), random.Random(15)
    for _ in range(40):
        stack = ["main", *chance.choices(["walk", "hash", "parse"], k=chance.randint(1, 9))]
        (share, path), = paths_of(app, " ".join(stack))
        shown = re.sub(r" \[.*?\]", "", path).split(" > ")
        assert (share, shown[-1]) == ("100.0", stack[-1]) and set(shown) - {"..."} == set(stack)
        assert {call for call in zip(shown, shown[1:]) if "..." not in call} <= set(
            zip(stack, stack[1:]))
        assert ("[repeats" in path) == (shown != stack)


def test_a_scripts_functions_show_between_its_interpreters():
    app, pid = Program(renamed=[("walk", "_PyEval_EvalFrameDefault")]), 4194000
    names = [f"py::{name}:/srv/shop/checkout.py" for name in ("main", "even", "odd", "leaf")]
    code = {name: 0x70000000 + 0x100 * number for number, name in enumerate(names)}
    Path("root/tmp").mkdir(parents=True)
    Path(f"root/tmp/perf-{pid}.map").write_text(
        "".join(f"{address:x} 100 {name}\n" for name, address in code.items()))
    recording = Recording()
    recording.map_program(pid, app.path)
    recording.mmap(pid, 0x70000000, 0x1000, "//anon")
    for depth in range(2, 9):
        stack = [app.addresses["main"]]
        for name in names[0], *names[1:3] * depth, names[3]:
            stack += [app.addresses["parse"], code[name], app.addresses["_PyEval_EvalFrameDefault"]]
        recording.sample(pid, stack[-1], [USER, stack[-1], *(at + 1 for at in stack[-2::-1])])
    recording.write()
    (share, path), = hottest("--symfs", "root")
    assert re.findall(r"py::(\w+)", path) == ["main", "even", "odd", "even", "leaf"]
    assert f"{names[2]} [repeats from ... > {names[1]}]" in path
