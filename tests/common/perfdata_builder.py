"""Writes perf.data files from the format's definition, for inputs that no recorder here can make.

    recording = Recording(arch="aarch64")
    recording.comm(7, "app")
    recording.mmap(7, 0x400000, 0x1000, "/bin/app", build_id="ab" * 20)
    recording.sample(7, 0x400010, chain=[USER, 0x400010, 0x400100])
    recording.write("perf.data")
"""
import os
import struct
import subprocess
from pathlib import Path

IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD = (1 << bit for bit in range(9))
RAW, BRANCH_STACK, REGS_USER, STACK_USER, IDENTIFIER = (1 << bit for bit in (10, 11, 12, 13, 16))
PLAIN = IP | TID | TIME | CPU | PERIOD | CALLCHAIN
KERNEL, USER, USER_DEFERRED = 2**64 - 128, 2**64 - 512, 2**64 - 640
INHERIT, DEFER_CALLCHAIN, DEFER_OUTPUT = 1, 38, 39  # numbers of an attr's flags
SUMMED_WAITS_TIME = 2**64 - 2**32
IN_KERNEL, IN_USER = 1, 2
X86_64_REGISTERS, ARM64_REGISTERS = 0xff0fff, 0x1ffffffff
FINISHED_ROUND, COMPRESSED, COMPRESSED2 = 68, 81, 83


def padded(text, alignment=8):
    data = os.fsencode(text)
    return data + bytes(alignment - len(data) % alignment)


def build_id_of(path):
    notes = subprocess.run(["readelf", "-n", path], capture_output=True, text=True).stdout
    return notes.split("Build ID: ")[1].split()[0]


class Recording:
    """Starts with one event, cpu-clock. Each record is a microsecond after the last."""

    def __init__(self, sample_type=PLAIN, arch="x86_64", order="<", attr_size=128, registers=0,
                 stack_size=0, read_format=0, hostname="elsewhere", release="6.1.0-test",
                 branch_type=0, flags=()):
        self.sample_type, self.order, self.attr_size = sample_type, order, attr_size
        self.registers, self.stack_size, self.read_format = registers, stack_size, read_format
        self.branch_type, self.flags = branch_type, flags
        self.events, self.records, self.build_ids, self.time = [], [], b"", 10**9
        self.features = {number: self.string(text)
                         for number, text in ((3, hostname), (4, release), (6, arch)) if text}
        self.add_event("cpu-clock", 1, 0)

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def string(self, text):
        return self.pack("I", len(padded(text, 64))) + padded(text, 64)

    def add_event(self, name, kind, config):
        """Returns its id."""
        flag_bits = [18, 25, *self.flags]  # sample_id_all, use_clockid
        flags = sum(1 << (bit if self.order == "<" else 63 - bit) for bit in flag_bits)
        attr = self.pack("IIQQQQQIIQQQQIi", kind, self.attr_size, config, 1000, self.sample_type,
                         self.read_format, flags, 0, 0, 0, 0, self.branch_type, self.registers,
                         self.stack_size, 1)
        self.events.append((name, attr.ljust(self.attr_size, b"\0")[:self.attr_size]))
        return len(self.events)

    def frame(self, kind, body, misc=0):
        return self.pack("IHH", kind, misc, 8 + len(body)) + body

    def tick(self, time):
        self.time = self.time + 1000 if time is None else time
        return self.time

    def side_record(self, kind, body, pid, tid=None, misc=0, time=None):
        fields = [(TID, self.pack("ii", pid, pid if tid is None else tid)),
                  (TIME, self.pack("Q", self.tick(time))), (ID, self.pack("Q", 1)),
                  (CPU, bytes(8)), (IDENTIFIER, self.pack("Q", 1))]
        origin = b"".join(data for bit, data in fields if self.sample_type & bit)
        self.records.append(self.frame(kind, body + origin, misc))

    def comm(self, pid, name, tid=None, is_exec=False, time=None):
        body = self.pack("ii", pid, tid or pid) + padded(name)
        self.side_record(3, body, pid, tid, 0x2000 if is_exec else 0, time)

    def fork(self, pid, parent, tid=None, time=None):
        body = self.pack("iiiiQ", pid, parent, tid or pid, parent, 0)
        self.side_record(7, body, pid, tid, 0, time)

    def exit(self, pid, tid=None, time=None):
        self.side_record(4, self.pack("iiiiQ", pid, 1, tid or pid, 1, 0), pid, tid, 0, time)

    def deferred_chain(self, pid, cookie, addresses, tid=None, time=None):
        body = self.pack(f"{2 + len(addresses)}Q", cookie, len(addresses), *addresses)
        self.side_record(22, body, pid, tid, IN_USER, time)

    def mmap(self, pid, start, size, path, offset=0, build_id=None, inode=0, time=None):
        """pid -1 is the kernel, whose own mapping has its reference address as the offset."""
        misc = (IN_KERNEL if pid == -1 else IN_USER) | (0x4000 if build_id else 0)
        identity = self.pack("IIQQ", 0, 0, inode, 0)
        if build_id:
            identity = bytes([len(build_id) // 2, 0, 0, 0]) + bytes.fromhex(build_id)
        body = self.pack("iiQQQ", pid, max(pid, 0), start, size, offset) + identity.ljust(24, b"\0")
        self.side_record(10, body + self.pack("II", 5, 2) + padded(path), pid, None, misc, time)

    def map_program(self, pid, path, base=0):
        """Maps an ELF file's code as the loader would, `base` above its link addresses."""
        headers = subprocess.run(["readelf", "-lW", path], capture_output=True, text=True).stdout
        for words in (line.split() for line in headers.splitlines()):
            if words[:1] == ["LOAD"] and "E" in "".join(words[6:-1]):
                offset, address, size = (int(words[i], 16) for i in (1, 2, 5))
                lead = address % 4096
                self.mmap(pid, base + address - lead, -(-(size + lead) // 4096) * 4096,
                          str(Path(path).resolve()), offset - lead, build_id_of(path))

    def list_build_id(self, path, build_id, in_kernel=False):
        identity = bytes.fromhex(build_id).ljust(20, b"\0") + bytes([len(build_id) // 2, 0, 0, 0])
        self.build_ids += self.frame(0, self.pack("i", -1) + identity + padded(path, 64),
                                     0x8000 | (IN_KERNEL if in_kernel else IN_USER))

    def sample(self, pid, ip, chain=(), tid=None, time=None, period=1000, cpu=0, event=1,
               in_kernel=False, registers=(), stack=b"", read=(), tail=b"", branches=()):
        """`registers` are in the order of perf's numbers; `read` is the words as laid out;
        `branches` are (from, to, flags), newest first."""
        def words(values):
            return self.pack(f"{len(values)}Q", *values)
        dump = stack[:self.stack_size]
        fields = [(IDENTIFIER, words([event])), (IP, words([ip])),
                  (TID, self.pack("ii", pid, tid or pid)), (TIME, words([self.tick(time)])),
                  (ID, words([event])), (CPU, self.pack("II", cpu, 0)), (PERIOD, words([period])),
                  (READ, words(read)), (CALLCHAIN, words([len(chain), *chain])),
                  (BRANCH_STACK, words([len(branches), *[0] * (self.branch_type >> 17 & 1),
                                        *(word for entry in branches for word in entry),
                                        *[5] * (self.branch_type >> 19 & 1) * len(branches)])),
                  (REGS_USER, words([2, *registers] if registers else [0])),
                  (STACK_USER, words([self.stack_size]) + dump.ljust(self.stack_size, b"\0")
                   + words([len(dump)]) if dump else words([0]))]
        body = b"".join(data for bit, data in fields if self.sample_type & bit)
        self.records.append(self.frame(9, body + tail, IN_KERNEL if in_kernel else IN_USER))

    def describe_tracepoints(self, system, formats):
        """`formats` are (name, id, print format), for records with the fields a and b."""
        fields = "".join(
            f"\tfield:{field};\toffset:{offset};\tsize:{size};\tsigned:0;\n{end}"
            for field, offset, size, end in (("unsigned short common_type", 0, 2, "\n"),
                                             ("u64 a", 8, 8, ""), ("char b[16]", 16, 16, "\n")))
        texts = [os.fsencode(f"name: {name}\nID: {number}\nformat:\n{fields}print fmt: {text}\n")
                 for name, number, text in formats]
        self.features[1] = b"".join([
            b"\x17\x08Dtracing0.6\0\0\x08", self.pack("I", 4096), b"header_page\0", bytes(8),
            b"header_event\0", bytes(8), self.pack("II", 0, 1), padded(system, 1),
            self.pack("I", len(texts)), *(self.pack("Q", len(text)) + text for text in texts),
            bytes(16)])

    def tracepoint_data(self, number, a, b):
        """For the `tail` of a sample with RAW."""
        return self.pack("IH6xQ16s4x", 36, number, a, os.fsencode(b))

    def raw_wait(self, pid, tid, period, addresses, is_sum=False):
        """For the `tail` of a sample with RAW, as newer `perf record --off-cpu` has it."""
        ids = tid << 32 | pid if is_sum else pid << 32 | tid
        words = [ids, period, 1 + len(addresses), USER, *addresses, 0]
        return self.pack(f"I{len(words)}Q4x", 8 * len(words) + 4, *words)

    def finish_round(self):
        self.records.append(self.frame(FINISHED_ROUND, b""))

    def compress(self, kind, chunk_size):
        """One zstd stream, cut without regard to the records in it."""
        stream = subprocess.run(["zstd", "-c"], input=b"".join(self.records), check=True,
                                capture_output=True).stdout
        chunks = [stream[at:at + chunk_size] for at in range(0, len(stream), chunk_size)]
        if kind == COMPRESSED2:
            chunks = [self.pack("Q", len(c)) + c + bytes(-len(c) % 8) for c in chunks]
        self.records = [self.frame(kind, chunk) for chunk in chunks]
        self.features[27] = self.pack("5I", 0, 1, 1, 1, 1 << 20)

    def all_features(self):
        names = self.pack("II", len(self.events), self.attr_size) + b"".join(
            attr + self.pack("I", 1) + self.string(name) + self.pack("Q", number)
            for number, (name, attr) in enumerate(self.events, 1))
        listed = {2: self.build_ids} if self.build_ids else {}
        return sorted({**self.features, **listed, 12: names}.items())

    def magic(self):
        return self.pack("Q", int.from_bytes(b"PERFILE2", "little"))

    def as_pipe(self):
        attrs = [self.frame(64, attr + self.pack("Q", number))
                 for number, (_, attr) in enumerate(self.events, 1)]
        features = [self.frame(80, self.pack("Q", number) + content + bytes(-len(content) % 8))
                    for number, content in self.all_features()]
        return self.magic() + self.pack("Q", 16) + b"".join(attrs + features + self.records)

    def as_file(self):
        ids = b"".join(self.pack("Q", number + 1) for number in range(len(self.events)))
        attrs = b"".join(attr + self.pack("QQ", 104 + 8 * index, 8)
                         for index, (_, attr) in enumerate(self.events))
        data, features = b"".join(self.records), self.all_features()
        data_at = 104 + len(ids) + len(attrs)
        table, at = b"", data_at + len(data) + 16 * len(features)
        for _, content in features:
            table += self.pack("QQ", at, len(content))
            at += len(content)
        bits = sum(1 << number for number, _ in features)
        header = self.magic() + self.pack(
            "12Q", 104, self.attr_size + 16, 104 + len(ids), len(attrs), data_at, len(data), 0, 0,
            *(bits >> shift & 2**64 - 1 for shift in range(0, 256, 64)))
        return header + ids + attrs + data + table + b"".join(content for _, content in features)

    def write(self, path="perf.data"):
        Path(path).write_bytes(self.as_file())
        return Path(path).resolve()
