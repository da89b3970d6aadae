"""What Sonde says about its own commands, and the command lines that a text shows."""
import re
import shlex

from support import ROOT, sonde

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]

# The command is first on its line, or follows a prompt, a pipe, sudo, ssh or a variable.
COMMAND_LINE = re.compile(
    r"(?:^\s*(?:\$ |# )?|[|&;] +|\bsudo (?:-E )?|\bssh \w+ |^\s*[A-Z_]+=\S+ )(?:build/)?sonde ")


def commands():
    listing = sonde("--help").stdout.split("Examples:")[0]
    return re.findall(r"^  ([a-z]+) ", listing, re.M)


def shell_text(page):
    """A page's blocks that are indented or marked `sh`, and the lines with a prompt in others."""
    commands = []
    for index, part in enumerate(page.read_text().split("```")):
        blocks = [part] if index % 2 else re.findall(r"(?<=\n\n)(?:    .*\n)+", part)
        for block in blocks:
            prompted = re.findall(r"^ *\$ (?:.*\\\n)*.*", block, re.M)
            is_shell = index % 2 == 0 or block.startswith("sh\n")
            commands += prompted or ([block.removeprefix("sh\n")] if is_shell else [])
    return "\n".join(commands)


def command_lines(text):
    """The arguments of each `sonde ..` in shell text, without comments and redirections."""
    for line in text.replace("\\\n", " ").splitlines():
        for match in COMMAND_LINE.finditer(line):
            # Three spaces set off the remark beside an example.
            rest = re.sub(r" 2>", " >", line[match.end():].split("   ")[0])
            lexer = shlex.shlex(rest, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            words = []
            for word in lexer:
                if word and not word.strip("|&;<>"):
                    break
                words.append(word)
            yield words


def check_parses(words):
    result = sonde("--check-usage", *words, status=None)
    # Whether an event exists depends on the machine and the user.
    if not re.search("tracefs|tracepoint|kprobe|uprobe", result.stderr):
        assert result.returncode == 0, (shlex.join(words), result.stderr)
