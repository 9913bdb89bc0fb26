"""Real NCCL's and RCCL's callbacks, through the real plugin and agent."""

import json
import sys

import pytest

from harness import BUILD, ROOT, first_finding

CAPTURES = ROOT / "tests/data/captures"
NAMES = sorted(path.parent.name for path in CAPTURES.glob("*/run.json"))


SLOW = ["host-straggler-4", "gpu-straggler-4", "net-slow-4"]
HELD_CLOCK = BUILD / "lib/libstandin-held-clock.so"


def replay(bench, name, *flags, **keywords):
    job = [sys.executable, ROOT / "tools/replay_capture.py", CAPTURES / name, *flags]
    # A pause of this machine would change how late a rank or a link seems to be.
    held = ["sh", "-c", 'LD_PRELOAD="$0 $LD_PRELOAD" exec "$@"', HELD_CLOCK] if name in SLOW else []
    result = bench.run([*held, *job], **keywords)
    assert result.returncode == 0, result.stderr
    return result


def planted(name):
    expect = json.loads((CAPTURES / name / "run.json").read_text())["expect"]
    return (expect["kind"], expect["culprits"]) if expect else None


# test_slow.py has the slow ones.
@pytest.mark.parametrize("name", [name for name in NAMES if name not in SLOW])
def test_verdict(bench, name):
    result = replay(bench, name)
    assert first_finding(bench.why()) == planted(name)
    # `run` gives the same verdict when the job ends, and is silent otherwise.
    assert result.stderr.count("ringside: the job has ended") == (1 if planted(name) else 0)
    assert planted(name) or result.stderr == ""


@pytest.mark.parametrize(
    "name", [name for name in NAMES if (planted(name) and name not in SLOW) or "healthy" in name]
)
def test_verdict_on_one_node(bench, name):
    replay(bench, name, "--without-proxy-events")
    expected = ("unexplained", []) if name == "net-stall-4" else planted(name)
    assert first_finding(bench.why()) == expected


@pytest.mark.parametrize("name", [name for name in NAMES if name not in SLOW])
def test_verdict_from_proxy_events_alone(bench, name):
    replay(bench, name, env={"RINGSIDE_KERNEL_EVENTS": "off"})
    assert first_finding(bench.why()) == planted(name)


@pytest.mark.parametrize("name", sorted(f"rccl/{path.name}" for path in CAPTURES.glob("rccl/*")))
def test_verdict_on_rccl(bench, name):
    replay(bench, name, "--library", BUILD / "lib/libstandin-rccl.so")
    verdict = bench.why("--all")
    assert first_finding(verdict) == planted(name)
    assert verdict["ranks"][0]["library"]["name"] == "RCCL"


def test_evidence_names_the_receive_that_has_no_send(bench):
    replay(bench, "p2p-unmatched-4")
    (finding,) = bench.why()["findings"]
    assert finding["waiting"] == [1]
    assert finding["evidence"]["call"] | {"communicator": None} == {
        "communicator": None,
        "number": 12,
        "function": "Recv",
        "count": 262144,
        "datatype": "float32",
        "bytes": 1048576,
        "peer": 0,
    }
