"""A 30-frame trace in Debian's vmlinux, beside the kernel's own decode_stacktrace.sh."""
import bisect
import json
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from harness import FOLDER, SONDE, Bench, Failed, Goal, Unavailable, faster, need, output_of

# A send over loopback, down to the wake-up of its receiver. Innermost first.
CALLERS = """try_to_wake_up pollwake __wake_up_common __wake_up_common_lock sock_def_readable
    tcp_data_queue tcp_rcv_established tcp_v4_do_rcv tcp_v4_rcv ip_protocol_deliver_rcu
    ip_local_deliver_finish __netif_receive_skb_one_core process_backlog __napi_poll net_rx_action
    handle_softirqs __local_bh_enable_ip __dev_queue_xmit ip_finish_output2 __ip_queue_xmit
    __tcp_transmit_skb tcp_write_xmit __tcp_push_pending_frames tcp_sendmsg_locked tcp_sendmsg
    sock_write_iter vfs_write ksys_write do_syscall_64 entry_SYSCALL_64_after_hwframe""".split()


def file_from(metapackage: str, prefix: str, member: str, name: str) -> Path:
    """One file of the package that a metapackage stands for, kept in build/bench."""
    kept = FOLDER / name
    if kept.exists():
        return kept
    need("apt-get", "dpkg-deb")
    try:
        [package] = re.findall(rf"Depends: ({prefix}\S+)",
                               output_of("env", "LC_ALL=C", "apt-cache", "depends", metapackage))
        print(f"Downloading {package}, once.", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=FOLDER) as work:
            script = """cd "$1"; apt-get download "$2"
                dpkg-deb --fsys-tarfile *.deb | tar -xO --occurrence --wildcards "$3" >file"""
            output_of("sh", "-ec", script, "sh", work, package, member)
            return Path(work, "file").rename(kept)
    except (Failed, ValueError) as error:
        raise Unavailable(f"apt cannot download {metapackage}") from error


def decode_script() -> Path:
    script = FOLDER / "decode_stacktrace.sh"
    if not script.exists():
        source = file_from("linux-source", "linux-source-", "./usr/src/linux-source-*.tar.xz",
                           "linux-source.tar.xz")
        output_of("tar", "-xf", source, "--occurrence", "--strip-components=2", "--wildcards",
                  f"*/scripts/{script.name}")
        source.unlink()
    return script


def return_addresses(vmlinux: Path) -> dict[str, int]:
    """By frame as the kernel prints it: the return from the middle one of each caller's calls."""
    rows = [line.split() for line in output_of("nm", "-n", vmlinux).splitlines()]
    symbols = [(int(row[0], 16), row[2]) for row in rows if len(row) == 3]
    starts = [address for address, _ in symbols]
    by_name = {name: address for address, name in symbols}
    frames = {}
    for name in CALLERS:
        if name not in by_name:
            raise Failed(f"{vmlinux} has no function {name}")
        start = by_name[name]
        end = starts[bisect.bisect(starts, start)]
        listing = output_of("objdump", "-d", "--no-show-raw-insn", f"--start-address={start}",
                            f"--stop-address={end}", vmlinux)
        returns = re.findall(r"\tcall .*\n(\w+):", listing)
        address = int(returns[len(returns) // 2], 16)
        frames[f"{name}+{address - start:#x}/{end - start:#x}"] = address
    return frames


def lines_by_gdb(vmlinux: Path, addresses: list[int]) -> list[tuple[str, int]]:
    commands = [f"-ex=python s = gdb.find_pc_line({address - 1}); print(s.symtab.filename, s.line)"
                for address in addresses]
    text = output_of("gdb", "-nx", "-batch", *commands, vmlinux)
    return [(Path(file).name, int(line)) for file, line in map(str.split, text.splitlines())]


def run(bench: Bench) -> None:
    need("gdb", "nm", "objdump", "addr2line")
    if bench.is_quick and not (FOLDER / "vmlinux").exists():
        raise Unavailable("a quick run does not download the kernel's debug data (1 GB)")
    vmlinux = file_from("linux-image-amd64-dbg", "linux-image-", "./usr/lib/debug/boot/vmlinux-*",
                        "vmlinux")
    frames = return_addresses(vmlinux)
    log = FOLDER / "trace.log"
    lines = ["BUG: scheduling while atomic: client/812/0x00000102", "Call Trace:", " <TASK>",
             *(f" {frame}" for frame in list(frames) * bench.scale), " </TASK>"]
    log.write_text("".join(f"[   42.000000] {line}\n" for line in lines))

    explain = ["explain", "--vmlinux", str(vmlinux), str(log)]
    [report] = json.loads(output_of(SONDE, *explain, "--json"))["reports"]
    shown = iter((Path(frame["file"] or "").name, frame["line"]) for frame in report["frames"])
    confirmed = sum(line in shown for line in lines_by_gdb(vmlinux, list(frames.values())))
    ours, (script,) = bench.race(
        [SONDE, *explain], ["bash", "-c", 'bash "$0" "$1" <"$2"', decode_script(), vmlinux, log])
    bench.compare(f"`explain`, {len(frames) * bench.scale} frames in a vmlinux of "
                  f"{vmlinux.stat().st_size / 1e6:.0f} MB", ours,
                  [script and replace(script, tool="decode_stacktrace.sh")],
                  faster(ours, script, 20, "decode_stacktrace.sh"),
                  Goal(f"gdb confirms each line ({confirmed} of {len(frames)})",
                       confirmed == len(frames)))
