"""C++ names that one demangler alone gets wrong, and names that are made to break them."""
import random
import re

import pytest

from support import BUILD, need, run, samples_by
from test_symbols import sample_functions

# As clang 19 writes them. The names are those that the source has.
NEW_FORMS = {
    "_Z4spinITkSt8integrallET_S0_": ("spin<long>", "(long)"),
    "_ZN3FooIiE6methodITk4TrueIT_EiEEvS3_": ("Foo<int>::method<int>", "(T)"),
    "_Z1jITkSt7same_asI1AES1_1VI1BES2_IS1_EEvT_T0_T1_": ("j<A, V<B>, V<A>>", "(A, V<B>, V<A>)"),
    "_Z5fixedITnDaLi100000000EEiv": ("fixed<100000000>", "()"),
    "_Z6sfinaeIlTnNSt9enable_ifIXsr3stdE13is_integral_vIT_EEiE4typeELi0EES1_S1_":
        ("sfinae<long, 0>", "(long)"),
    "_ZZ4mainEN5Local3runITkSt8integrallEE_0vl": ("main::Local::run<long>", "(long)"),
    "_ZZ4mainEN5Local3runITkSt8integrallEE__12_vl": ("main::Local::run<long>", "(long)"),
}
SEQUENCE = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def demangled(symbols):
    lines = run(BUILD / "tests" / "demangle_names", input="\n".join(symbols)).stdout.splitlines()
    assert len(lines) == len(symbols)
    return [tuple(line.split("\t")) for line in lines]


def sample_symbols(*symbols):
    sample_functions({"f.c": "".join(f'void f{i}(void) __asm__("{symbol}"); void f{i}(void) {{}}'
                                     for i, symbol in enumerate(symbols))}, "^_Z")


def test_new_forms():
    assert demangled(NEW_FORMS) == [(name, name + rest) for name, rest in NEW_FORMS.values()]
    assert demangled(["_Z5fixedITnDaLi7EEiv.cold"])[0][0] == "fixed<7>.cold"


def test_what_this_systems_clang_writes():
    with open("new.cpp", "w") as source:
        source.write("""
            template <class T> concept Small = sizeof(T) < 16;
            template <Small T> T spin(T n) { return n; }
            template <auto N> int fixed() { return N; }
            template <class T> requires Small<T> void bound(T) {}
            void use() { spin(1L); fixed<7>(); bound(1); }""")
    sample_functions({"all.cpp": '#include "new.cpp"'}, "^_Z", "-std=c++20", compiler="clang++")
    assert set(samples_by("symbol")) == {"spin<long>", "fixed<7>", "bound<int>", "use"}


@pytest.mark.parametrize("scope,end", [("", ""), ("N3boxIiE", "E")])
def test_overloads_with_and_without_a_concept_stay_apart(scope, end):
    sample_symbols(f"_Z{scope}4spinITkSt8integrallE{end}vT_", f"_Z{scope}4spinIlE{end}vT_i")
    name = "box<int>::spin<long>" if scope else "spin<long>"
    assert set(samples_by("symbol")) == {f"{name}(long)", f"{name}(long, int)"}


def test_older_forms_are_spelled_as_binutils_does():
    need("c++filt")
    symbols = ["_ZNSt6vectorIiSaIiEE9push_backERKi", "_ZZ4mainENKUliE_clEi", "_Z1fILj3EEvv"]
    assert [name for name, _ in demangled(symbols)] == run("c++filt", "-p", *symbols).stdout.split(
        "\n")[:-1]


@pytest.mark.parametrize("count", [150, 6000])
def test_a_long_name(count):
    parts = [f"part{number:04}" for number in range(count)]
    symbol = "_ZN" + "".join(f"8{part}" for part in parts) + "Ei"
    assert demangled([symbol]) == [("::".join(parts), "::".join(parts) + "(int)")]


def test_deep_names_do_not_exhaust_the_stack():
    starts = {"P": "", "K": "", "J": "", "Tp": "", "Tt": "", "1AI": "", "Z": "", "F": "", "U1a": "",
              "ng": "X", "il": "X", "di1a": "Xil", "LZ1fI": "", "Dp": ""}
    symbols = [f"_Z1fITnDaLi0E{lead}{level * (length // len(level))}iEvv"
               for level, lead in starts.items() for length in (480, 8000)]
    longest, too_long = (f"_Z1fITnDaLi0E{'P' * length}iEvv" for length in (65000, 70000))
    names = [name for name, _ in demangled([*symbols, longest, too_long])]
    assert names[-2:] == ["f<0, int" + "*" * 65000 + ">", too_long]


def test_names_that_multiply_stay_mangled():
    doubling = "".join(f"S0_IS{digit}_S{digit}_E" for digit in SEQUENCE[1:])
    assert demangled([f"_Z1fI1AIiiE{doubling[:22]}TnDaLi0EEvv"])[0][0].startswith("f<A<int, int>")
    symbol = f"_Z1fI1AIiiE{doubling}TnDaLi0EEvv"
    assert demangled([symbol]) == [(symbol, "")]
    # Each expansion prints the one inside it for every member of the pack.
    packs = f"_Z1fITnDaLi0EJ{'i' * 20}EEv" + "Dp1AIT0_" * 12 + "E" * 12
    assert demangled([packs])[0][1] == ""
    cycle = "_ZN1AcvT_IS1_TnDaLi0EEEv"
    assert demangled([cycle]) == [(cycle, "")]


def test_damaged_names():
    chance = random.Random(1)
    pieces = re.findall(r"\d+[a-z_]+|S\w?_|[A-Z][a-z]?|.", "".join(NEW_FORMS))

    def damaged():
        symbol = chance.choice(list(NEW_FORMS))
        for _ in range(chance.randrange(1, 4)):
            at = chance.randrange(2, len(symbol) + 1)
            symbol = symbol[:at] + chance.choice(pieces) + symbol[at + chance.randrange(4):]
        return symbol

    symbols = [damaged() for _ in range(5000)]
    for symbol, (name, signature) in zip(symbols, demangled(symbols)):
        assert name and (name != symbol or not signature)
