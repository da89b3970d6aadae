"""BPF programs loaded before and during a recording, and compiled code that has no name."""
import re

import pytest

from support import samples_by

PROGRAMS = ["kernel_work.c"]
FIRST_BOOT = """
cat >phases <<'END'
kernel_work bpf - first
for name in second third; do
    kernel_work hold $name sh -c "kernel_work bpf - $name; await-recorder root.data"
done
kernel_work seccomp
END
keep root kernel_work hold first sonde record -F 500 -o root.data -- sh -e phases

# The kernel tells the recording nothing of a program that another process loads.
mkfifo ready done
(read -r _ <ready; kernel_work hold foreign sh -c 'echo $$ >done; read -r _ <ready') &
keep foreign timeout 300 sonde record -F 500 -o foreign.data -- sh -c '
    await-recorder foreign.data; echo >ready; read -r pid <done
    await-recorder foreign.data; kernel_work borrow $pid borrow
    await-recorder foreign.data; echo >ready'
wait
rm ready done

restrict 0 1
keep user kernel_work hold first setpriv --reuid 65534 env HOME=user \
    sonde record -F 500 -o user.data -- kernel_work seccomp
"""


def programs_of(guest, who, comm):
    guest.result(who)
    return {symbol for by, symbol in samples_by("comm,symbol", guest / f"{who}.data")
            if by == comm and re.match("bpf_prog_[0-9a-f]{16}", symbol)}


@pytest.mark.parametrize("name", ["first", "second", "third"])
def test_a_program_has_its_own_name(guest, name):
    symbol, = programs_of(guest, "root", name)
    assert symbol.endswith(f"_{name}")


def test_so_has_one_that_another_process_loads(guest):
    symbol, = programs_of(guest, "foreign", "borrow")
    assert symbol.endswith("_foreign")


def test_a_seccomp_filter_does_not_take_its_neighbours_name(guest):
    assert samples_by("comm,dso", guest / "root.data")["seccomp", "[unknown]"] > 0
    assert not programs_of(guest, "root", "seccomp")


def test_a_user_who_cannot_ask_for_sizes_is_told_of_the_doubt(guest):
    symbols = programs_of(guest, "user", "seccomp")
    unknown = samples_by("comm,dso", guest / "user.data")["seccomp", "[unknown]"]
    assert (symbols or unknown) and all("[ambiguous" in symbol for symbol in symbols)
