"""`archive --symbols-only` keeps no folder's name, and still tells all functions apart."""
import os
import socket
import sys
from pathlib import Path

import pytest

from disclosure import unpacked
from perfdata_builder import USER, Recording, padded
from support import build, need, record, run, samples_by, sonde, stacks

FOLDER = "zqzq1 (zqzq2) at zqzq3"


def put(path, text):
    path = Path(FOLDER, path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def publish(*arguments):
    """The names in the archive, which must have as many different stacks as the recording."""
    sonde("archive", "--symbols-only", "-o", "public.sonde", *arguments)
    content = unpacked("public.sonde")
    for marker in b"zqzq", Path.cwd().name.encode():
        assert marker not in content, content[max(content.find(marker) - 80, 0):][:200]
    public = stacks("public.sonde", "--inline")
    assert sorted(public.values()) == sorted(stacks("perf.data", "--inline", *arguments).values())
    return {name for stack in public for name in stack}


SORTER = """#include <algorithm>
#include <cstdlib>
#include <vector>
struct Ratio { int n; };
__attribute__((noinline)) static int operator/(Ratio a, Ratio b) {
    for (volatile int i = 0; i < 10000000; i++) ;
    return a.n / b.n;
}
int NAME(void) {
    std::vector<int> v(300000);
    for (auto &x : v) x = rand();
    std::sort(v.begin(), v.end(), [](int a, int b) { return a > b; });
    struct { bool operator()(int a, int b) { return a % 999 < b % 999; } } unnamed;
    std::sort(v.begin(), v.end(), unnamed);
    return Ratio{v[0]} / Ratio{rand() | 1};
}
"""


@pytest.mark.parametrize("compiler, flag", [("g++", "-g"), ("clang++", "-g"),
                                            ("clang++", "-gline-tables-only")])
@pytest.mark.parametrize("is_relative", [False, True])
def test_cxx(compiler, flag, is_relative):
    need(compiler)
    sources = [put(f"zqzq-{name}/sort.cpp", SORTER.replace("NAME", name))
               for name in ("one", "two")]
    sources.append(put("main.cpp", "int one(), two(); int main() { one(); two(); }"))
    run(compiler, "-O2", flag, *map(os.path.relpath if is_relative else str, sources),
        "-o", f"{FOLDER}/app")
    record("--", f"{FOLDER}/app")
    assert len([name for name in publish() if name.startswith("operator/ (")]) == 2


def test_rust():
    need("rustc")
    source = put("main.rs", """fn main() {
        let mut v: Vec<u64> = (0..900000u64).map(|i| i * 2654435761 % 1000003).collect();
        v.sort_by(|a, b| b.cmp(a));
        println!("{}", v[0]); }""")
    run("rustc", "-O", "-g", source, "-o", f"{FOLDER}/app")
    record("--", f"{FOLDER}/app")
    assert any("main::main" in name for name in publish())


@pytest.mark.parametrize("modules, package", [("on", "example.com/team/app/work"),
                                              ("off", "./work")])
def test_go(modules, package):
    need("go")
    put("go.mod", "module example.com/team/app\n")
    put("work/work.go", """package work
        //go:noinline
        func Spin() (s int) { for i := 0; i < 100000000; i++ { s += i % 7 }; return }""")
    put("main.go", f'package main\nimport "{package}"\nfunc main() {{ println(work.Spin()) }}')
    run("go", "build", "-o", "app", "main.go", cwd=FOLDER, timeout=600,
        env={**os.environ, "GO111MODULE": modules})
    record("--", f"{FOLDER}/app")
    assert ("_/work.Spin" if modules == "off" else f"{package}.Spin") in publish()


@pytest.fixture
def remove_maps(scratch):
    """A runtime leaves its map in /tmp."""
    yield
    for dso in samples_by("dso") if Path("perf.data").exists() else ():
        if dso.startswith("[JIT]"):
            Path(f"/tmp/perf-{dso.split()[-1]}.map").unlink(missing_ok=True)


@pytest.mark.parametrize("flag", ["--perf-prof", "--perf-basic-prof"])
def test_node(flag, remove_maps):
    need("node")
    hot = "function hot(n) { let s = 0; for (let i = 0; i < n; i++) s = (s + i * i) % 99991 }\n"
    hot += "for (let k = 0; k < 40; k++) hot(200000)\n"
    for name in "zqzq-a/hot.cjs", "zqzq-b/hot.cjs", "hot.mjs":
        put(name, hot)
    main = put("main.mjs", f"""import './zqzq-a/hot.cjs'; import './zqzq-b/hot.cjs'
        import './hot.mjs'; import vm from 'vm'
        vm.runInThisContext({hot!r}, 'zqzq4 zqzq5/relative.js')""")
    record("--", "node", flag, main)
    assert len([name for name in publish() if "*hot " in name]) == 4


def test_jvm(remove_maps):
    need("java", "javac")
    source = put("Busy.java", """public class Busy { public static void main(String[] words) {
        System.out.println(java.util.stream.LongStream.range(0, 200000000).map(i -> i % 7).sum());
        } }""")
    run("javac", source)
    record("--", "java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-cp",
           source.parent, "Busy")
    assert {name for name in samples_by("symbol") if "Busy" in name} <= publish()


def test_python(remove_maps):
    pythons = [sys.executable, "python3.12", "python3.13", *os.environ.get("PYTHONS", "").split()]
    check = "import sys; sys.activate_stack_trampoline"
    usable = [name for name in pythons
              if run("sh", "-c", f"{name} -c '{check}'", status=None).returncode == 0]
    if not usable:
        pytest.skip("no Python here writes a perf map; name one in $PYTHONS")
    record("--", usable[0], "-X", "perf",
           put("busy.py", "def busy():\n    sum(i for i in range(3000000))\nbusy()\n"))
    assert "py::busy:/busy.py" in publish()


JIT_NAMES = {
    "py::Model.fit:/srv/zqzq a (b)/model.py": "py::Model.fit:/model.py",
    "py::load:zqzq dir/loader.py": "py::load:/loader.py",
    "JS:*get size /srv/zqzq: 1/size.js:3:1": "JS:*get size /size.js:3:1",
    "LazyCompile:~run file:///srv/zqzq%20x/run.mjs:3":
        "LazyCompile:~run file:///run.mjs:3",
    "JS:^ ../zqzq/up.js:1:1": "JS:^ /up.js:1:1",
    "TRACE_1::zqzq/game.lua:12": "TRACE_1::/game.lua:12",
    "block in each@/srv/zqzq/list.rb:7": "block in each@/list.rb:7",
    "f<(lambda at zqzq (1)/f.cpp:4:5), (unnamed struct at /zqzq/g.h:1:2)>":
        "f<(lambda at /f.cpp:4:5), (unnamed struct at /g.h:1:2)>",
    "_/srv/zqzq/pkg.Map[_/srv/zqzq/types.Key]": "_/pkg.Map[_/types.Key]",
    **{name: name for name in [
        "JS:~load node:internal/modules/cjs/loader:9:1", "Ljava/lang/String;::hashCode",
        "long Busy$$Lambda$1/0x0000000800c00a08.applyAsLong(long)", "operator/=", "operator/<int>",
        "net/http.(*conn).serve", "gopkg.in/yaml%2ev3.c", "ratio<(1)/(2)>", "half<4 / 2>"]}}


def test_names_of_many_runtimes():
    recording = Recording(hostname=socket.gethostname())
    recording.mmap(7, 0x7000, 0x1000, "//anon")
    for number in range(len(JIT_NAMES)):
        recording.sample(7, 0x7000 + 16 * number, [USER, 0x7000 + 16 * number])
    recording.write()
    Path("root/tmp").mkdir(parents=True)
    Path("root/tmp/perf-7.map").write_text("".join(
        f"{0x7000 + 16 * number:x} 10 {name}\n" for number, name in enumerate(JIT_NAMES)))
    publish("--symfs", "root")
    assert set(samples_by("symbol", "public.sonde")) == set(JIT_NAMES.values())


def test_threads_regions_events_and_mappings():
    kept = ["kworker/u16:0-e", "jbd2/vda-8", "read/write", "a / b"]
    labels = ["/srv/zqzq-customer", "/srv/zqzq-other", "in /zqzq/x.c", "in /zqzq2/x.c",
              "zqzq/a/b", "~/zqzq", "zqzqlib/worker", "zqzq a/b.txt", "zqzq-longer/worker.c", *kept]
    recording = Recording()
    events = [recording.add_event(name, 1, 2 + number) for number, name in enumerate(
        ["uprobe:/srv/zqzq/app:main", "uprobe:zqzq/app:parse", "cpu_core/cycles:u/"])]
    folders = "/usr/local/zqzq", "/usr/src/zqzq", "/libzqzq", "/opt/zqzqlib"
    for number, folder in enumerate(folders, 1):
        recording.mmap(7, number << 16, 0x1000, f"{folder}/app{number}")
    for tid, label in enumerate(labels, 7):
        recording.comm(7, label[:15], tid=tid)
        mark = recording.pack("Q", 0x534f4e4445000100) + padded(f"7 {tid} {label}")
        recording.side_record(19, mark, 7, tid)
        recording.sample(7, 1 << 16, [USER, 1 << 16], tid=tid, event=events[-1])
    recording.write()
    publish()
    assert b"cpu_core/cycles:u/" in unpacked("public.sonde")
    for key in "comm", "region":
        names = samples_by(key, "public.sonde")
        assert len(names) == len(labels) and set(kept) <= set(names)


def test_files_of_one_name_match_from_archive_to_archive():
    for name in "one", "two":
        put(f"zqzq-{name}/util.c",
            '#include "spin.h"\nstatic KEPT void helper(void) { SPIN_MS(30); }'
            f"\nKEPT void {name}(void) {{ helper(); }}")
    main = put("main.c", "void one(), two(); int main(int n) { if (n > 1) one(); two(); }")
    program = build(main, "-w", *Path(FOLDER).glob("*/util.c"), output="app")
    helpers = []
    for arguments in [], ["both"]:
        record("--", program, *arguments)
        helpers.append({name for name in publish() if name.startswith("helper")})
    assert len(helpers[0]) == 1 and helpers[0] < helpers[1]
