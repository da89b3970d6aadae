"""Nothing announces the ptrace sampler where it cannot work."""
import json
import os

from support import SONDE, build, need, run


def without_leak_check():
    """LeakSanitizer needs ptrace itself."""
    return dict(os.environ, ASAN_OPTIONS=os.environ["ASAN_OPTIONS"] + ":detect_leaks=0")


def test_doctor_tries_ptrace():
    need("strace")

    def check(*wrapper):
        said = run(*wrapper, SONDE, "doctor", "--json", env=without_leak_check()).stdout
        return next(check for check in json.loads(said)["checks"] if check["name"] == "ptrace")
    assert check()["works"] == (run("strace", "true", status=None).returncode == 0)
    forbidden = check(build("no_ptrace.c"))
    assert not forbidden["works"] and "Operation not permitted" in forbidden["finding"]


def test_a_fallback_that_fails_gives_both_causes():
    record = build("ptrace_deny.c"), build("no_ptrace.c"), SONDE, "record"
    said = run(*record, "true", status=1, env=without_leak_check()).stderr
    assert said.count("\n") == 1 and "falling back" not in said
    assert "perf_event" in said and "cannot trace true" in said
    said = run(*record, "-p", os.getpid(), status=1, env=without_leak_check()).stderr
    assert "--sampler ptrace" not in said
