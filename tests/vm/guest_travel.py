"""Recordings made under each restriction, read in the next boot and on the host."""
import pytest

from kernel_support import SCRIPT, Table, is_named, kernel_samples, samples_of
from support import sonde

PROGRAMS = ["kernel_work.c"]
FIRST_BOOT = f"""
modprobe -a algif_hash wp512
cat /proc/kallsyms >kallsyms
work="-F 500 -g -- kernel_work hash wp512"
for level in 0 1 2; do
    restrict $level 1
    keep root$level sonde record -o root$level.data $work
    keep user$level as_user sonde record -o user$level.data $work
done
find root user -name kallsyms -exec grep -c ^ffff {{}} + >cached_tables
restrict 0 1
keep same_boot as_user sonde {" ".join(SCRIPT)} -i user2.data
restrict 0 2
keep paranoid2 as_user sonde record -o paranoid2.data -- true
restrict 0 3
keep paranoid3 as_user sonde record -o paranoid3.data -- true
rmmod wp512
rm -r root user
"""
SECOND_BOOT = f"""
modprobe -a rmd160 algif_hash wp512
cat /proc/kallsyms >later_kallsyms
keep carried as_user sonde {" ".join(SCRIPT)} -i root1.data
keep recovered sonde {" ".join(SCRIPT)} -i user1.data
rmmod rmd160 wp512
"""
VISIBLE = "root0", "root1", "user0"
HIDDEN = "root2", "user1", "user2"


def check_all_named(guest, frames):
    Table(guest / "kallsyms").check(frames, named=0.98)
    assert any(frame.symbol == "wp512_process_buffer" for frame in frames)


def check_core_named(guest, frames):
    table = Table(guest / "kallsyms")
    table.check(frames, named=0)
    table.check([frame for frame in frames if frame.address < table.addresses["_etext"]])


@pytest.mark.parametrize("who", VISIBLE)
def test_names_reach_the_host(guest, who):
    assert "names will be missing" not in guest.result(who).stderr
    check_all_named(guest, samples_of(guest / f"{who}.data"))


def test_names_reach_another_boot_and_a_user_who_sees_no_addresses(guest):
    check_all_named(guest, kernel_samples(guest.result("carried").stdout))


@pytest.mark.parametrize("who", HIDDEN)
def test_record_and_report_say_why_names_are_missing(guest, who):
    report = sonde("report", "--stdio", "-i", guest / f"{who}.data")
    for message in guest.result(who).stderr, report.stdout:
        assert f"kernel.kptr_restrict is {who[-1]}" in message
        assert "sysctl kernel.kptr_restrict=" in message
    assert "--kallsyms" in report.stdout
    assert not any(map(is_named, samples_of(guest / f"{who}.data")))


@pytest.mark.parametrize("who", HIDDEN)
def test_the_boots_table_mends_hidden_addresses(guest, who):
    check_all_named(guest, samples_of(guest / f"{who}.data", "--kallsyms", guest / "kallsyms"))


def test_an_all_zero_table_does_not_replace_a_cached_one(guest):
    counts = [int(line.split(":")[-1]) for line in (guest / "cached_tables").read_text().split()]
    assert len(counts) == 2 and min(counts) > 10000


def test_lifting_the_restriction_mends_them_too(guest):
    check_all_named(guest, kernel_samples(guest.result("same_boot").stdout))


def test_another_boot_names_the_core_and_misnames_no_module(guest):
    check_core_named(guest, kernel_samples(guest.result("recovered").stdout))
    later = guest / "later_kallsyms"
    check_core_named(guest, samples_of(guest / "root2.data", "--kallsyms", later))


@pytest.mark.parametrize("level", [2, 3])
def test_record_names_the_paranoid_level(guest, level):
    message = guest.result(f"paranoid{level}", status=None).stderr
    assert f"kernel.perf_event_paranoid is {level}" in message
    assert "sysctl kernel.perf_event_paranoid=" in message
