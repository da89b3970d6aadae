"""A function has one identity and one name, in every view and from build to build."""
import collections
import gzip
import json
import random
import re
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from perfdata_builder import USER, Recording
from support import need, run, samples_by, sonde, sonde_json, stacks

BASE = 0x10000000
HELPER = "static void helper(void) {}\nvoid %s(void) { helper(); }\n"
SOURCES = {
    "a/util.c": HELPER % "one",
    "b/util.c": HELPER % "two",
    "other.c": HELPER % "three",
    "work.cpp": """void work(int) {}
void work(double) {}
void alone(int) {}
struct Shape { Shape(); Shape(int); virtual ~Shape(); int get(); int get() const; };
Shape::Shape() {}
Shape::Shape(int) {}
Shape::~Shape() {}
int Shape::get() { return 1; }
int Shape::get() const { return 2; }
template <class T> void put(T) {}
template <class T> void put(T, T) {}
template void put(int);
template void put(int, int);
template void put(char);
"""}
# By the name that is shown: the symbol, and which of those that have it.
FUNCTIONS = {
    "helper (a/util.c)": ("helper", 0), "helper (b/util.c)": ("helper", 1),
    "helper (other.c)": ("helper", 2), "work(int)": ("_Z4worki", 0),
    "work(double)": ("_Z4workd", 0), "alone": ("_Z5alonei", 0),
    "Shape::Shape()": ("_ZN5ShapeC1Ev", 0), "Shape::Shape(int)": ("_ZN5ShapeC1Ei", 0),
    "Shape::~Shape()": ("_ZN5ShapeD1Ev", 0), "Shape::~Shape() [deleting]": ("_ZN5ShapeD0Ev", 0),
    "Shape::get()": ("_ZN5Shape3getEv", 0), "Shape::get() const": ("_ZNK5Shape3getEv", 0),
    "put<int>(int)": ("_Z3putIiEvT_", 0), "put<int>(int, int)": ("_Z3putIiEvT_S0_", 0),
    "put<char>": ("_Z3putIcEvT_", 0)}
COUNTS = {name: 10 * number for number, name in enumerate(FUNCTIONS, 1)}


class Library:
    """Is built in a folder of its own, and never run."""

    def __init__(self, folder="build", sources=SOURCES, *flags, name="libapp.so", compiler="gcc"):
        need(compiler, "g++")
        for path, text in sources.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_text(text)
        run(compiler, "-g", "-shared", "-fPIC", *flags, *sources, "-o", name, cwd=folder)
        self.path = Path(folder, name)
        self.addresses = collections.defaultdict(list)
        for at, symbol in re.findall(r"(?m)^(\w+) [tTW] (.*)", run("nm", "-n", self.path).stdout):
            self.addresses[symbol].append(int(at, 16))

    def add(self, recording, counts, base=BASE):
        """`counts` are by address."""
        recording.map_program(7, self.path, base)
        for address, count in counts.items():
            for _ in range(count):
                recording.sample(7, base + address, [USER, base + address], period=10**6)
        return recording

    def write_addresses(self, counts, path="perf.data"):
        return self.add(Recording(), counts).write(path)

    def write(self, counts=COUNTS, path="perf.data"):
        return self.write_addresses({self.addresses[FUNCTIONS[name][0]][FUNCTIONS[name][1]]: count
                                     for name, count in counts.items()}, path)


def leaves(*arguments):
    return {stack[-1]: count for stack, count in stacks(*arguments).items()}


def exported(name):
    sonde("export", "--format", name, "-o", name)
    return Path(name).read_bytes()


def names_without_objects():
    """For each view that shows no objects, the names that it has."""
    sonde("flame", "-o", "flame.svg")
    titles = ElementTree.parse("flame.svg").findall(".//{*}title")
    paths = sonde("report").stdout.split("Hottest call paths")[1]
    return {
        "folded": set(leaves()),
        "svg": {title.text.rsplit(" (", 1)[0] for title in titles} - {"all"},
        "paths": set(re.findall(r"[|`]- (.*)", paths)),
        "speedscope": {frame["name"]
                       for frame in json.loads(exported("speedscope"))["shared"]["frames"]},
        "callgrind": set(re.findall(r"fn=\(\d+\) ([^\[].*)", exported("callgrind").decode()))}


def changes(*arguments):
    return {row["symbol"]: (row["before"]["samples"], row["after"]["samples"])
            for row in sonde_json("diff", "a.data", "b.data", *arguments)["rows"]}


def test_every_view_has_the_same_names():
    Library().write()
    assert samples_by("symbol") == leaves() == COUNTS
    for view, names in names_without_objects().items():
        assert names == set(COUNTS), view
    assert set(json.loads(exported("firefox"))["threads"][0]["stringTable"]) == {
        f"{name} (in libapp.so)" for name in COUNTS}
    pprof, text = gzip.decompress(exported("pprof")), sonde("report", "--all").stdout
    for name in COUNTS:
        assert bytes([len(name)]) + name.encode() in pprof and f"  {name}  " in text


def test_script_tells_overloads_apart():
    Library().write()
    names = re.findall(r"^ *\w+ (.*)", sonde("script", "-G", "-F", "ip,sym").stdout, re.M)
    assert [names.count(name) for name in ("work(int)", "work(double)")] == [
        COUNTS["work(int)"], COUNTS["work(double)"]]


def test_a_shown_name_chooses_its_function_and_stays():
    Library().write()
    for name, count in COUNTS.items():
        assert samples_by("symbol", "perf.data", "-S", name) == {name: count}
        assert [(function["symbol"], function["samples"])
                for function in sonde_json("annotate", name)["functions"]] == [(name, count)]
    assert set(leaves("perf.data", "-S", "work")) == {"work(int)", "work(double)"}


def test_an_archive_of_names_keeps_functions_and_files_apart():
    Library().write()
    lines = samples_by("srcline")
    sonde("archive", "--symbols-only", "-o", "names.sonde")
    run("rm", "-r", "build")
    assert samples_by("symbol", "names.sonde") == COUNTS
    assert samples_by("srcline", "names.sonde") == lines


def test_source_lines_show_enough_of_the_path():
    Library().write(path="a.data")
    Library("elsewhere").write(path="b.data")
    lines = samples_by("srcline", "a.data")
    assert [lines[line] for line in ("a/util.c:1", "b/util.c:1", "other.c:1")] == [10, 20, 30]
    assert samples_by("srcline", "a.data", "-i", "b.data") == lines + lines


def test_builds_match_by_identity():
    Library().write(path="a.data")
    later = Library("later", {"first.c": "void moves_the_rest(void) {}\n", **SOURCES})
    after = {name: 200 - count for name, count in COUNTS.items()}
    later.write(after, "b.data")
    assert changes() == {name: (COUNTS[name], after[name]) for name in COUNTS}
    assert samples_by("symbol", "a.data", "-i", "b.data") == dict.fromkeys(COUNTS, 200)


def test_a_namesake_that_one_side_sampled_is_not_the_others():
    library = Library()
    library.write({"work(int)": 5, "helper (a/util.c)": 6}, "a.data")
    library.write({"work(double)": 5, "helper (b/util.c)": 6}, "b.data")
    assert changes() == {"work(int)": (5, 0), "work(double)": (0, 5),
                         "helper (a/util.c)": (6, 0), "helper (b/util.c)": (0, 6)}


def test_a_function_is_found_after_it_gained_a_namesake_or_a_parameter():
    first = Library("first", {"other.c": SOURCES["other.c"],
                              "work.cpp": "void work(int) {}\nvoid alone() {}\n"})
    first.write_addresses({first.addresses[symbol][0]: 5
                           for symbol in ("helper", "_Z4worki", "_Z5alonev")}, "a.data")
    Library().write({"helper (other.c)": 7, "work(int)": 7, "alone": 7}, "b.data")
    assert changes() == dict.fromkeys(["helper (other.c)", "work(int)", "alone"], (5, 7))
    assert samples_by("symbol", "a.data", "-i", "b.data") == dict.fromkeys(changes(), 12)


def write_symbols(name, *symbols):
    """The first symbol gets one sample, the second two, and so on."""
    library = Library(name, {"f.c": "".join(
        f'void f{number}(void) __asm__("{symbol}"); void f{number}(void) {{}}\n'
        for number, symbol in enumerate(symbols))})
    library.write_addresses({library.addresses[symbol][0]: count
                             for count, symbol in enumerate(symbols, 1)}, f"{name}.data")


def test_clones_count_as_their_own_overload():
    write_symbols("a", "_Z4worki", "_Z4workd")
    write_symbols("b", "_Z4workd.isra.0", "_Z4worki.constprop.0", "_Z4worki.cold")
    assert changes() == {"work(int)": (1, 5), "work(double)": (2, 1)}


def test_static_functions_that_the_linker_numbered_stay_apart():
    write_symbols("a", "helper.lto_priv.0", "helper.lto_priv.1", "alone.lto_priv.0")
    write_symbols("b", "alone", "helper.lto_priv.0", "helper.lto_priv.1")
    assert changes() == {"helper.lto_priv.0": (1, 2), "helper.lto_priv.1": (2, 3), "alone": (3, 1)}


def test_instances_of_a_rust_function_match_by_their_hashes():
    one, two, three, four = (f"_ZN3app4spin17h0123456789abcde{digit}E" for digit in "1234")
    write_symbols("a", one, two)
    write_symbols("b", two, one)
    names = {count: name for name, count in samples_by("symbol", "b.data").items()}
    assert changes() == {names[2]: (1, 2), names[1]: (2, 1)}
    write_symbols("b", three, four)
    assert changes() == {"app::spin": (3, 3)}


def test_without_debug_data_namesakes_match_by_their_order():
    counts = {"helper (a/util.c)": 1, "helper (b/util.c)": 2}
    Library("first", SOURCES, "-g0").write(counts, "a.data")
    later = Library("later", {"first.c": "void moves_the_rest(void) {}\n", **SOURCES}, "-g0")
    later.write({name: 10 * count for name, count in counts.items()}, "b.data")
    names = [f"helper (util.c at {address:#x})" for address in later.addresses["helper"][:2]]
    assert changes() == {names[0]: (1, 10), names[1]: (2, 20)}
    assert list(samples_by("symbol", "b.data", "-S", names[0])) == names[:1]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_inlined_namesakes(compiler):
    inline, mark = "inline __attribute__((always_inline))", '__asm__("nop; nop; nop");'
    step = f"""static {inline} void step(void) {{ {mark} }}
        void %s(void) {{ step(); }}"""
    sources = {"a/util.c": step % "one", "b/util.c": step % "two", "add.cpp": f"""
        {inline} void add(int) {{ {mark} }}
        {inline} void add(double) {{ {mark} }}
        void both() {{ add(1); add(1.0); add(2); }}"""}
    library = Library("build", sources, compiler=compiler)
    code = run("objdump", "-d", library.path).stdout
    marks = re.findall(r"(?m)^ +(\w+):.*\tnop\n.*\tnop\n.*\tnop$", code)
    library.write_addresses({int(address, 16): 1 for address in marks})
    expected = {"step (a/util.c)": 1, "step (b/util.c)": 1, "add(int)": 2, "add(double)": 1}
    assert leaves("perf.data", "--inline") == expected
    sonde("archive", "--symbols-only", "-o", "names.sonde")
    assert leaves("names.sonde", "--inline") == expected
    assert sonde_json("annotate", "step (b/util.c)")["functions"][0]["symbol"] == "two"


def test_one_name_in_two_libraries():
    recording = Recording()
    for count, name in enumerate(["liba.so", "libb.so"], 1):
        library = Library(name[:4], {f"{name}.c": "void init(void) {}\n"}, name=name)
        library.add(recording, {library.addresses["init"][0]: count}, count * BASE)
    recording.write()
    assert samples_by("dso,symbol") == {("liba.so", "init"): 1, ("libb.so", "init"): 2}
    for view, names in names_without_objects().items():
        assert names == {"init (liba.so)", "init (libb.so)"}, view
    assert samples_by("dso", "perf.data", "-S", "init (libb.so)") == {"libb.so": 2}


@pytest.mark.parametrize("seed", range(3))
def test_random_overloads_get_the_names_of_cxxfilt(seed):
    """Parameters appear exactly where c++filt gives two symbols one name without them."""
    chance = random.Random(seed)
    types = ["int", "char const *", "Box<int> &", "Box<Box<long> > *", "void (*)(int)",
             "Sized<3> &", "std::Own *"]
    scopes = [("", ""), ("namespace outer { namespace inner {", "} }"), ("namespace std {", "}"),
              ("namespace {", "}")]
    lines = ["template <class T> struct Box {}; template <int N> struct Sized {};",
             "namespace std { struct Own {}; }"]
    for number in range(30):
        start, end = chance.choice(scopes)
        overloads = chance.sample(types, chance.randint(1, 3))
        method = chance.choice(["run", "operator()", "operator+=", "operator&=", "operator>>"])
        lines += [start, *(f"{chance.choice(['', 'static'])} void f{number}({kind}) {{}}"
                           for kind in overloads), f"template <class T> struct S{number} {{",
                  *(f"void {method}({kind}) {chance.choice(['', 'const', 'volatile'])} {{}}"
                    for kind in overloads), "};",
                  *(f"template struct S{number}<{kind}>;" for kind in chance.sample(types, 2)), end]
    library = Library("build", {"random.cpp": "\n".join(lines)}, "-fkeep-inline-functions")
    symbols = [symbol for symbol in library.addresses if symbol.startswith("_Z")]
    plain, full = (run("c++filt", *flags, *symbols).stdout.splitlines() for flags in (["-p"], []))
    library.write_addresses({library.addresses[symbol][0]: 1 for symbol in symbols})
    assert len(symbols) > 100
    assert samples_by("symbol") == {
        long if plain.count(short) > 1 else short: 1 for short, long in zip(plain, full)}
