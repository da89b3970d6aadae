"""perf's recordings, which carry no names, and perf's reading of ours."""
from kernel_support import SCRIPT, Table, is_named, kernel_samples, samples_of
from support import perf, sonde

PROGRAMS = ["kernel_work.c"]
FIRST_BOOT = f"""
modprobe -a algif_hash wp512
cat /proc/kallsyms >kallsyms
work="-e cpu-clock -F 500 -g -- kernel_work hash wp512"
restrict 2 1
keep hidden perf record --no-bpf-event -o hidden.data $work
restrict 0 1
keep visible perf record --no-bpf-event -o visible.data $work
keep same_boot sonde {" ".join(SCRIPT)} -i visible.data
keep ours sonde record -o ours.data $work
rmmod wp512
rm -r root
"""
SECOND_BOOT = f"""
modprobe -a md4 wp512
cat /proc/kallsyms >later_kallsyms
keep next_boot sonde {" ".join(SCRIPT)} -i visible.data
rmmod md4 wp512
"""


def check_all_named(guest, frames):
    Table(guest / "kallsyms").check(frames, named=0.98)
    assert any(frame.symbol == "wp512_process_buffer" for frame in frames)


def test_in_the_same_boot_and_the_next(guest):
    for boot in "same_boot", "next_boot":
        check_all_named(guest, kernel_samples(guest.result(boot).stdout))


def test_the_hosts_kernel_lends_no_names(guest):
    assert not any(map(is_named, samples_of(guest / "visible.data")))
    assert "--kallsyms" in sonde("report", "--stdio", "-i", guest / "visible.data").stdout


def test_with_the_boots_table(guest):
    for recording in "visible.data", "hidden.data":
        check_all_named(guest, samples_of(guest / recording, "--kallsyms", guest / "kallsyms"))


def test_with_another_boots_table_and_the_modules_file(guest):
    arguments = guest / "visible.data", "--kallsyms", guest / "later_kallsyms"
    Table(guest / "kallsyms").check(samples_of(*arguments), named=0)
    check_all_named(guest, samples_of(*arguments, "--symfs", guest.kernel.root))


def test_perf_reads_our_kernel_and_modules(guest):
    guest.result("ours")
    report = perf("report", "--stdio", "-f", "-i", guest / "ours.data", "--kallsyms",
                  guest / "kallsyms", "--symfs", guest.kernel.root).stdout
    assert "[wp512]" in report and "wp512_process_buffer" in report and "do_syscall_64" in report
