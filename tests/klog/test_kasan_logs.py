"""What a real KASAN kernel said of tests/vm/bugs. `make kasan-logs` renews the fixtures."""
import pytest

from marked_lines import BUG_MARKS, BUGS, position, positions
from mock_kernel import explained, words_of
from support import fixture

pytestmark = pytest.mark.parametrize("checks", ["outline", "inline"])


def given(checks, bug):
    folder = fixture("kasan") / checks
    return (folder / f"{bug}.log").read_text(), "--modules", folder, "--source", BUGS


@pytest.mark.parametrize("bug, marks, member", [
    ("downcast", ["downcast", "downcast caller", "dispatch"], "struct rdma_wr.remote_addr"),
    ("slab", ["slab", "dispatch"], "struct peer.port"),
    ("freed", ["freed", "dispatch"], "struct connection.peer"),
    ("global", ["global", "dispatch"], None),
    ("null", ["null", "null caller", "dispatch"], "struct peer.port")])
def test_lines_and_member(checks, bug, marks, member):
    report = explained(*given(checks, bug))[0]
    wanted = [BUG_MARKS[mark] for mark in marks]
    assert position(report["location"]) == wanted[0]
    assert [place for place in positions(report["frames"]) if place in wanted] == wanted
    assert report["objects"][0]["match"] == "certain"
    assert (report.get("member") or {}).get("name") == member


def test_the_stack_overrun_in_words(checks):
    text = words_of(*given(checks, "downcast"))
    assert ("reads 8 bytes just past the end of `wr` (40 bytes), on the stack of cause_downcast"
            in text)
    assert "to struct rdma_wr.remote_addr (offset 0x28)" in text
    assert ("Likely a bad downcast: struct rdma_wr (56 bytes) is laid over `wr`, "
            "a struct send_wr of 40 bytes.") in text
    assert "sink = rdma_wr(request)->remote_addr;" in text


def test_a_null_pointer_in_words(checks):
    assert "through `connection->peer`, which is NULL." in words_of(*given(checks, "null"))


def test_where_it_was_allocated_and_freed(checks):
    text = words_of(*given(checks, "freed"))
    allocated, freed = text.split("Allocated by")[1].split("Freed by")
    assert "{}:{}".format(*BUG_MARKS["allocation"]) in allocated
    assert "{}:{}".format(*BUG_MARKS["free"]) in freed
    assert "downcast" not in text
