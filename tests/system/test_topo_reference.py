"""Against what NCCL's and RCCL's own code decided for real machines.

Those files are other projects', and are not part of this one. TOPOLOGY_REFERENCE names their folder.
"""

import json
import os
from pathlib import Path

import pytest

from harness import ROOT
from topo import figures, output_of, predict

REFERENCE = Path(os.environ.get("TOPOLOGY_REFERENCE", ROOT.parent / "shared/topology"))
pytestmark = pytest.mark.skipif(not REFERENCE.is_dir(), reason="needs the reference data")
SLICED = ("AllGather", "ReduceScatter")


def close(value):
    return pytest.approx(value, rel=1e-4)


def cells(table):
    return [(path["type"], close(path["bandwidth"])) for row in table for path in row]


def costs(prediction):
    return {
        (row["collective"], row["algorithm"], row["protocol"]): close(
            [row["latency"], row["bandwidth"]]
        )
        for row in prediction["costs"]
    }


def choices(prediction):
    return {(row["collective"], row["bytes"]): row for row in prediction["choices"]}


def check_graphs(prediction, graphs):
    for name, want in graphs.items():
        got = prediction["graphs"][name]
        assert figures(got) == close((want["nChannels"], want["bwIntra"], want["bwInter"]))
        assert (got["intra_type"], got["inter_type"]) == (want["typeIntra"], want["typeInter"])


def check_nccl_case(folder, want):
    flags = ["--no-p2p"] * (not want["inputs"]["p2p"]) + ["--mnnvl"] * want["inputs"]["mnnvl"]
    got = predict(
        folder / "topology.xml", "--nodes", want["nodes"], "--as", folder.parent.name, *flags
    )
    for ours, theirs in (("gpu_to_gpu", "gpuToGpu"), ("gpu_to_nic", "gpuToNet")):
        assert cells(got["paths"][ours]) == [
            tuple(path) for row in want["paths"][theirs] for path in row
        ]
    check_graphs(got, want["graphs"])
    assert (got["rings"], got["trees"]) == (want["rings"], [tree["up"] for tree in want["trees"]])
    assert costs(got) == {
        (collective, algorithm, protocol): cost
        for collective, algorithms in want["model"].items()
        for algorithm, protocols in algorithms.items()
        for protocol, cost in protocols.items()
        if cost[1] > 0
    }
    rows = choices(got)
    for collective, selection in want["selection"].items():
        for size, algorithm, protocol, channels, _, time, _ in selection:
            row = rows[collective, size]
            assert (row["algorithm"], row["protocol"], row["channels"], row["microseconds"]) == (
                algorithm,
                protocol,
                channels,
                close(time),
            )


def check_rccl_case(want):
    got = predict(
        REFERENCE / "rccl" / want["xml"], "--nodes", want["nodes"], "--all", env=want["env"]
    )
    model = want["hardwareModel"]
    assert (got["recognised"] and got["recognised"]["model"]) == (model and str(model["id"]))
    for ours, theirs in (("gpu_to_gpu", "gpuToGpu"), ("gpu_to_nic", "gpuToNic")):
        table = want["paths"][theirs]
        assert cells(got["paths"][ours]) == [
            path
            for row in zip(table["type"], table["bw"], strict=True)
            for path in zip(*row, strict=True)
        ]
    check_graphs(got, want["graphs"])
    assert got["channels"] == want["comm"]["nChannels"]
    if not model:
        rings = [want["rings"][index] for index in want["channelToRing"]]
        assert got["rings"] == [ring["order"] for ring in rings]
        assert got["ring_transports"] == [ring["edges"] for ring in rings]
        assert got["trees"] == [want["trees"][index]["up"] for index in want["channelToTree"]]
    assert costs(got) == {
        (collective, *name.split("/")): cost
        for collective, methods in want["model"].items()
        for name, cost in methods.items()
        if cost[1] > 0
    }
    rows = choices(got)
    for collective, selected in want["selected"].items():
        for power, expected in enumerate(selected):
            if row := rows.get(
                (collective, (32 << power) * (want["nRanks"] if collective in SLICED else 1))
            ):
                assert [row["algorithm"], row["protocol"], row["channels"]] == expected


@pytest.mark.parametrize(
    "folder", sorted(REFERENCE.glob("nccl-*/*")), ids=lambda path: "/".join(path.parts[-2:])
)
def test_nccl(folder):
    cases = [json.loads(file.read_text()) for file in folder.glob("expected-*.json")]
    assert cases
    for case in cases:
        if case["nRanks"] > 1:
            check_nccl_case(folder, case)


def is_fair(case):
    """docs/topology-rules.md gives the reasons for those left out."""
    if case["status"] != "ok" or case["nRanks"] == 1:
        return False
    if case["gpus"][0]["arch"] in ("gfx942", "gfx950"):
        return case["mode"] == "libinit"
    return len({nic["dev"] for nic in case["nics"]}) == len(case["nics"])


@pytest.mark.parametrize(
    "file", sorted(REFERENCE.glob("rccl/xml/*.xml")), ids=lambda path: path.stem
)
def test_rccl(file):
    assert "with RCCL 2.28" in output_of(file)
    for path in REFERENCE.glob(f"rccl/cases/{file.stem}.n*.json"):
        if is_fair(case := json.loads(path.read_text())):
            check_rccl_case(case)


@pytest.mark.parametrize("file", sorted(REFERENCE.glob("hints/*.xml")), ids=lambda path: path.stem)
def test_hint_files(file):
    assert "nothing can be predicted" in output_of(file)
