"""The completion scripts, by pressing Tab in real shells."""
import re
from pathlib import Path

import pytest

from support import BUILD, ROOT, need, sonde
from tmux import Terminal

BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")

# What is typed, and the line after Tab.
CASES = [
    ("sonde rep", "sonde report"),
    ("sonde help anno", "sonde help annotate"),
    ("sonde report --no-chi", "sonde report --no-children"),
    ("sonde report --sort dso,regi", "sonde report --sort dso,region"),
    ("sonde export --format=spee", "sonde export --format=speedscope"),
    ("sonde report -i fir", "sonde report -i first.data"),
    ("sonde report --input=fir", "sonde report --input=first.data"),
    ("sonde report --symfs fi", "sonde report --symfs files/"),
    ("sonde diff first.data sec", "sonde diff first.data second.data"),
    ("sonde cache ver", "sonde cache verify"),
    ("sonde cache add sec", "sonde cache add second.data"),
    ("sonde dyndbg li", "sonde dyndbg list"),
    ("sonde dyndbg on --modu", "sonde dyndbg on --module"),
    ("sonde record --call-graph dw", "sonde record --call-graph dwarf"),
    ("sonde record -F 99 sha512su", "sonde record -F 99 sha512sum"),
    ("sonde stat --output=x -- sonde fla", "sonde stat --output=x -- sonde flame"),
    ("sonde verbs --soft -- sha512su", "sonde verbs --soft -- sha512sum"),
]


def start_bash():
    if not BASH_COMPLETION.exists():
        pytest.skip("bash-completion is not installed")
    Path("rc").write_text(f"PS1='ready> '; . {BASH_COMPLETION}\n"
                          f". '{ROOT}/packaging/completion.bash'\n")
    return "bash --noprofile --rcfile rc"


def start_zsh():
    need("zsh")
    Path("functions").mkdir()
    Path("functions/_sonde").symlink_to(ROOT / "packaging" / "completion.zsh")
    Path(".zshrc").write_text("PS1='ready> '; bindkey -e; fpath=($PWD/functions $fpath)\n"
                              "autoload compinit; compinit -u -D\n")
    return "zsh -d"


@pytest.mark.parametrize("start", [start_bash, start_zsh])
def test_tab_completes(start):
    Path("files").mkdir()
    for name in "first.data", "second.data":
        Path(name).touch()
    command = start()
    terminal = Terminal()
    try:
        terminal.type(f"PATH='{BUILD}':$PATH exec {command}\n")
        terminal.expect("ready>")
        terminal.press("C-l", "^ready>")
        for typed, completed in CASES:
            terminal.type(typed)
            terminal.press("Tab", f"^ready> {re.escape(completed)} *$")
            terminal.press("C-u C-l", "^ready> *$", without="sonde")
    finally:
        terminal.close()


@pytest.mark.parametrize("command, option", [
    ("record", "--branch-filter"), ("record", "--branch-sampler"), ("record", "--call-graph"),
    ("record", "--sampler"), ("record", "--region-scope"), ("report", "--sort"),
    ("report", "--call-graph"), ("report", "--percentage"), ("annotate", "--disassembler-style"),
    ("script", "--fields"), ("export", "--format"), ("export", "--weight"), ("verbs", "--expect"),
    ("explain", "--expect")])
def test_each_value_that_is_offered_is_accepted(command, option):
    def status(value):
        """Help comes only if the option before it was taken."""
        return sonde(command, f"{option}={value}", "--help", status=None).returncode

    kind, *values = sonde("--complete", command, f"{option}=").stdout.splitlines()
    assert kind == "words" and len(values) > 1 and status("nonsense") == 2
    assert [value for value in values if status(value.split()[0])] == []
