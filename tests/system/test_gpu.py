"""The examples, on real NCCL."""

import os
import shutil
import socket
from pathlib import Path

import pytest

from gpu_jobs import HAS_GPU
from harness import BUILD, ROOT, first_finding
from profiles import Trace, by_name, counts

FAULTS = BUILD / "bin/ringside-example-faults"
pytestmark = pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU")


def torchrun(ranks):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    address = ("--master-addr", "127.0.0.1", "--master-port", port)
    return [shutil.which("torchrun"), *address, "--nproc-per-node", ranks]


def functions_in_stack(verdict):
    return [frame["function"] for frame in verdict["findings"][0]["evidence"]["ranks"][0]["stack"]]


@pytest.mark.skipif(
    HAS_GPU and not FAULTS.exists(), reason="the example needs CUDA and NCCL to build"
)
@pytest.mark.parametrize(
    "fault",
    [
        *("none", "graph-none", "absent", "graph-absent", "dead", "left", "gpu-blocked"),
        *("link-stalled", "mismatch", "deadlock", "unmatched-p2p"),
    ],
)
def test_nccl_example(bench, fault):
    bench.run([FAULTS, fault], "--stall-after", "5", "--on-stall", "kill")
    kind = fault.removeprefix("graph-")
    verdict = bench.why()
    assert first_finding(verdict) == (None if kind == "none" else (kind, [2]))
    if kind not in ("none", "dead", "left", "mismatch"):
        assert "main" in functions_in_stack(verdict)


@pytest.mark.skipif(
    HAS_GPU and not FAULTS.exists(), reason="the example needs CUDA and NCCL to build"
)
@pytest.mark.parametrize(
    "plugin", [[], ["env", "NCCL_PROFILER_PLUGIN=none"]], ids=["plugin", "alone"]
)
@pytest.mark.parametrize(
    ("fault", "finding", "words"),
    [
        ("none", None, "4 ranks made 160 calls on 2 communicators"),
        ("absent", ("absent", [2]), "never called AllReduce"),
        ("init", ("init", [2]), "never joined ncclCommInitRank"),
        ("split-init", ("init", [2]), "never joined ncclCommSplit"),
        ("reduction", ("mismatch", [2]), "max, at "),
        ("error", ("dead", [2]), "gave ncclInvalidArgument"),
    ],
)
def test_nccl_example_through_its_api(bench, plugin, fault, finding, words):
    bench.run(
        [*plugin, FAULTS, fault], "--stall-after", 15 if finding else 60, "--on-stall", "kill"
    )
    assert first_finding(bench.why()) == finding
    assert words in bench.why_text().stdout


@pytest.mark.skipif(HAS_GPU and not shutil.which("torchrun"), reason="needs PyTorch")
@pytest.mark.parametrize(
    ("arguments", "stall_after", "kind"),
    [
        ([], 60, None),
        (["--fault", "skip"], 10, "absent"),
        (["--fault", "skip", "--timeout", "15"], 600, "absent"),
        (["--fault", "killed"], 60, "dead"),
        (["--fault", "crash"], 60, "dead"),
        (["--fault", "short-data"], 10, "left"),
        (["--fault", "no-start"], 10, "init"),
        (["--fault", "wrong-metric"], 60, "mismatch"),
    ],
)
def test_pytorch_example(bench, arguments, stall_after, kind):
    # The watchdog otherwise waits a minute for its own dump.
    env = {
        "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 500,
        "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0"),
    }
    bench.run(
        [*torchrun(4), ROOT / "examples/ddp.py", *arguments],
        "--stall-after",
        stall_after,
        "--on-stall",
        "kill",
        env=env,
    )
    verdict = bench.why()
    assert first_finding(verdict) == ((kind, [1]) if kind else None)
    if kind is None:
        assert "calls on 1 communicator." in bench.why_text().stdout
    if kind == "absent":
        assert "save_checkpoint" in functions_in_stack(verdict)
    if kind == "init":
        assert "wait_for_data" in functions_in_stack(verdict)
    if kind == "mismatch":
        assert "max, at train (ddp.py:" in bench.why_text().stdout


@pytest.mark.skipif(HAS_GPU and not shutil.which("torchrun"), reason="needs PyTorch")
def test_pytorch_with_data_loader_workers_is_profiled(bench):
    python = Path(shutil.which("torchrun")).read_text().splitlines()[0].removeprefix("#!").split()
    assert bench.run([*python, ROOT / "examples/data_loader.py"], "--sample").returncode == 0
    report = bench.report("--by", "process")
    regions = counts(report["regions"])
    assert (regions["forward"], regions["backward"], regions["aten::addmm"]) == (60, 60, 480)
    for kind, function in (("running", "decode"), ("blocked", "read_record")):
        workers = [
            entry
            for entry in report[kind]["tree"]
            if entry["name"] == f"{function} (data_loader.py)"
        ]
        assert len(workers) == 2
    assert by_name(report["blocked"]["flat"])["read_record (data_loader.py)"]["total"] > 1.5
    assert report["running"]["whole"] > 0.95 * report["running"]["samples"]
    assert len(Trace(bench.export("perfetto")).named("update")) == 60


@pytest.mark.skipif(
    HAS_GPU and not FAULTS.exists(), reason="the example needs CUDA and NCCL to build"
)
def test_nccl_is_traced_with_its_own_ranges_and_proxy_steps(bench):
    assert bench.run([FAULTS, "none"], "--trace", "--sample").returncode == 0
    report = bench.report()
    calls = sum(entry["calls"] for entry in report["calls"] if entry["function"] == "AllReduce")
    assert counts(report["regions"])["ncclAllReduce"] == calls
    assert not any(
        entry["unfinished"] for entry in report["regions"]["flat"] + report["ranges"]["flat"]
    )
    trace = Trace(bench.export("perfetto"))
    assert len({piece.flows[0] for piece in trace.named("AllReduce")}) == calls / 4
    assert any(piece.name.endswith("on the network") for piece in trace.slices)


@pytest.mark.skipif(HAS_GPU and not shutil.which("torchrun"), reason="needs PyTorch")
@pytest.mark.parametrize(("workers", "kind"), [(0, "stack"), (1, "worker-stack")])
def test_a_slow_loader_is_traced_to_its_rank_and_function(bench, workers, kind):
    bench.run(
        [*torchrun(3), ROOT / "examples/slow_loader.py", 150, "--workers", workers], "--sample"
    )
    verdict = bench.why()
    assert first_finding(verdict) == ("late-host", [1])
    differences = verdict["findings"][0]["evidence"]["slowness"]["differences"]
    [stack] = [each for each in differences if each["kind"] == kind]
    assert stack["what"].startswith("fetch_from_cold_storage (slow_loader.py:")
