"""Seeds for the targets that read programs and symbol tables, from the tests' own programs."""
import lzma
import re
import struct
from pathlib import Path

from support import TESTS, build, fixtures, need, program_source, run

PART_MARK = b"\n@@@"
CODE_START = 0x1000
BARE = ["-nostdlib", "-Wl,-e,main", f"-ffile-prefix-map={TESTS}=."]


def named_parts(parts):
    return b"".join(PART_MARK + name.encode() + b"\0" + content for name, content in parts)


def sections(path, wanted):
    image, listing = Path(path).read_bytes(), run("readelf", "-SW", path).stdout
    return [(name, image[int(offset, 16):][:int(size, 16)]) for name, offset, size
            in re.findall(r"\] (\S+) +\S+ +\w{8,} (\w+) (\w+)", listing) if re.match(wanted, name)]


def program(*flags, compiler="gcc", source="dwarf_main.c"):
    """With its code where the targets look for it."""
    more = [program_source("dwarf_sum.c")] if source == "dwarf_main.c" else []
    return build(source, *more, *BARE, f"-Wl,-Ttext={CODE_START:x}", *flags, compiler=compiler,
                 output="seed")


def dwarf_seeds():
    wanted = r"\.(debug_(?!loc|frame|gnu_pub)|gnu_debugaltlink)"
    for compiler, version in ("gcc", 2), ("gcc", 4), ("gcc", 5), ("clang", 5):
        yield named_parts(sections(program(f"-gdwarf-{version}", compiler=compiler), wanted))
    yield named_parts(sections(program("-gdwarf64", "-flto"), wanted))
    yield named_parts(sections(program(compiler="g++", source="dwarf_classes.cpp"), wanted))
    need("llvm-dwp", "dwz")
    for version in 4, 5:
        skeleton = program(f"-gdwarf-{version}", "-gsplit-dwarf", compiler="clang++",
                           source="dwarf_classes.cpp")
        run("llvm-dwp", "-e", skeleton, "-o", "seed.dwp")
        for split in *Path().glob("*dwarf_classes.dwo"), "seed.dwp":
            yield named_parts(sections(skeleton, wanted) + sections(split, wanted))
    Path("twin").write_bytes(program().read_bytes())
    run("dwz", "-m", "common", "seed", "twin")
    yield named_parts(sections("seed", wanted))


def cfi_seeds():
    frames = f"-Wl,--no-eh-frame-hdr,--section-start=.eh_frame={2 * CODE_START:x}"
    yield named_parts(sections(program("-O0", frames), r"\.eh_frame$"))
    yield named_parts(sections(program("-mforce-drap", "-mstackrealign", "-mavx2", "-O3", frames),
                               r"\.eh_frame$"))
    yield named_parts(sections(program("-fno-asynchronous-unwind-tables"), r"\.debug_frame"))
    common = struct.pack("<IB", 0xffffffff, 3) + b"S\0\x01\x78\x10\x0c\x07\x08\x90\x01"
    plt = bytes.fromhex("770880003f1a3b2a332422")
    for rules in b"\x0f\x0b" + plt, b"\x0a\x10\x06\x02\x77\x10\x41\x16\x10\x03\x77\x08\x06\x7f\x0b":
        function = struct.pack("<IQQ", 0, CODE_START, 0x80) + rules
        entries = (struct.pack("<I", len(entry)) + entry for entry in (common, function))
        yield named_parts([(".debug_frame", b"".join(entries))])


def elf_seeds():
    small = ["-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16,--build-id", "-g0", *BARE]
    yield from (path.read_bytes() for path in fixtures("cache-v1/*/elf"))
    for source, *flags in (("dwarf_main.c", "-shared", "-fPIC", *small),
                           ("dwarf_main.c", "-shared", "-fPIC", "-m32", "-s", *small),
                           ("go_table.S", "-DGO=24", "-DSTUBS=32", "-shared", "-s", *small),
                           ("go_table.S", "-DGO=26", "-shared", "-s", *small),
                           ("dwarf_classes.cpp", "-fuse-ld=lld", "-Wl,--icf=all", *BARE),
                           ("dwarf_sum.c", "-c", "-gz"), ("dwarf_sum.c", "-c", "-gz=zlib-gnu")):
        yield build(source, *flags, output="seed").read_bytes()
    yield lzma.compress(Path("seed").read_bytes(), preset=0)
    yield build("dwarf_main.c", "--target=aarch64-linux-gnu", "-shared", "-fPIC", "-fuse-ld=lld",
                *small, compiler="clang", output="seed").read_bytes()


def kallsyms_seeds():
    table = ("0000000000000000 A fixed_percpu_data\nffffffff81000000 T _text\n"
             "ffffffff81000000 T _stext\nffffffff81000100 t first\nffffffff81000100 W alias\n"
             "ffffffff81000180 t $x\nffffffff81000200 T _etext\nffffffff82000000 D _edata\n"
             "ffffffffc0001000 t work\t[ext4]\nffffffffc0003000 d state\t[ext4]\n"
             "ffffffffc0100000 t bpf_prog_1\t[bpf]\n")
    yield table.encode()
    yield ("Here it is:\n" + table).replace("\n", "\r\n> ").encode()


def jit_seeds():
    def record(kind, words, text=b""):
        body = struct.pack(f"<{len(words)}Q", *words) + text + b"\0"
        return struct.pack("<II", kind, 8 + len(body)) + body
    yield b"1000 100 first one\n0x2000 0x100 second\r\nnot a line\n1080 100 rival"
    for padding, line_at in (0, 0x1000), (0xdeadbeef, 0x1040):
        yield b"".join([
            struct.pack("<5I20x", 0x4a695444, 1, 40, 62, padding),
            record(2, [10, 0x1000, 1, line_at, 42], b"/home/someone/src/toy.js"),
            record(0, [10, 0, 0x1000, 0x1000, 0x100, 1], b"JS:f /home/someone/src/toy.js:1:2"),
            record(1, [20, 0, 0x2000, 0x1000, 0x2000, 0x100, 1]),
            record(0, [30, 0, 0x1000, 0x1000, 0x100, 2], b"later")])
    yield (b'[{"at":16,"size":9,"name":"f","entry":8,"since":3,"file":"a.c","ambiguous":true,'
           b'"sites":[[0,["g","a.c",1],["f","a.c",2]],[4]]},{"at":20,"size":9,"unnamed":true}]')
