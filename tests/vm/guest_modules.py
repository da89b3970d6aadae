"""Modules that come and go while recording. The kernel gives a new one the old one's addresses."""
import pytest

from kernel_support import Table, samples_of
from support import samples_by

PROGRAMS = ["kernel_work.c"]
FIRST_BOOT = """
modprobe -a algif_hash wp512
cat >work <<'END'
await-recorder $1
kernel_work hash $2 $3
await-recorder $1
END
cat >phases <<'END'
sh work perf.data wp512
previous=wp512
for module in rmd160 md4 wp512; do
    rmmod $previous
    modprobe $module
    sh work perf.data $module
    [ $module != md4 ] || grep -F "[md4]" /proc/kallsyms >md4.kallsyms
    previous=$module
done
END
keep record sonde record -F 500 -o perf.data -- sh -e phases

# As in a developer's loop: other builds of one module, without build-ids, from a folder of its own.
file=$(modinfo -n wp512)
case $file in *.xz) xzcat "$file" ;; *) cat "$file" ;; esac >stock.ko
for build in one two; do
    objcopy -R .note.gnu.build-id --redefine-sym wp512_process_buffer=in_$build stock.ko $build.ko
done
keep rebuilt sonde record -F 500 -o rebuilt.data -- sh -ec \
    'for build in one two; do rmmod wp512; insmod $build.ko
     sh work rebuilt.data wp512 $build; done'
rmmod wp512
"""
HOT = {"wp512": "wp512_process_buffer", "rmd160": "rmd160_transform", "md4": "md4_update"}


@pytest.mark.parametrize("module", HOT)
def test_each_load_has_its_own_names(guest, module):
    guest.result("record")
    rows = samples_by("comm,dso,symbol", guest / "perf.data")
    assert rows[module, f"[{module}]", HOT[module]] > 0
    others = {f"[{other}]" for other in HOT if other != module}
    assert not [row for row in rows if row[0] == module and row[1] in others]


def test_names_agree_with_the_table_of_their_time(guest):
    frames = [frame for frame in samples_of(guest / "perf.data") if "/md4.ko" in frame.dso]
    Table(guest / "md4.kallsyms").check(frames)


def test_a_rebuilt_module_does_not_keep_its_old_names(guest):
    guest.result("rebuilt")
    rows = samples_by("comm,symbol", guest / "rebuilt.data")
    assert {row for row in rows if row[1] in ("in_one", "in_two", HOT["wp512"])} == {
        ("one", "in_one"), ("two", "in_two")}
