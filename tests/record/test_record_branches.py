"""What record asks of branch hardware, beside what perf asks."""
import re
from pathlib import Path

import pytest

from support import SONDE, need, need_perf_events, perf, run, sonde

HARDWARE = ["--branch-sampler", "hardware"]


@pytest.mark.parametrize("options", [["-b"], ["-j", "any_call,u"], ["-j", "u"],
                                     ["-j", "cond,ind_jmp,k,save_type"], ["--call-graph", "lbr"]])
def test_attributes_are_perfs_and_a_refusal_names_them(options):
    need("strace")
    need_perf_events()
    # No machine gives branch stacks with page faults, so both are refused everywhere.
    asked = ["-e", "page-faults:u", *options, "true"]
    told = perf("record", "-vv", "--no-bpf-event", *asked, status=None).stderr
    perfs = set(re.search(r"branch_sample_type +(\S+)", told)[1].split("|"))
    said = sonde("record", *([] if "lbr" in options else HARDWARE), *asked, status=1).stderr
    assert len(said.splitlines()) == 1
    assert len(re.search(r"branch filter (\S+)", said)[1].rstrip(":").split(",")) == len(perfs)
    run("strace", "-v", "-o", "calls", "-e", "trace=perf_event_open", SONDE, "record", *asked,
        status=None)
    call = next(line for line in Path("calls").read_text().splitlines() if "PAGE_FAULTS" in line)
    assert "PERF_SAMPLE_BRANCH_STACK" in call
    ours = re.search(r"branch_sample_type=([^,]+)", call)[1]
    assert set(ours.replace("PERF_SAMPLE_BRANCH_", "").split("|")) == perfs


@pytest.mark.parametrize("options, words", [
    (["-b", "-j", "cond"], "either -b or -j"),
    (["-j", "sideways"], "unknown branch filter"),
    (["-b", "--call-graph", "lbr"], "excludes -b"),
    (HARDWARE, "needs -b or -j"),
    (["-b", "-a", "--branch-sampler", "software"], "cannot record with -a"),
])
def test_mistakes(options, words):
    assert words in sonde("record", *options, "true", status=2).stderr
