"""What NCCL 2.32 and RCCL 2.30 do unlike their predecessors.

The expected figures came from NCCL 2.32.7's and RCCL 2.30.4's own code, run on these machines.
"""

import pytest

from topo import dump, figures, output_of, predict, said

MIB, GIB = 1 << 20, 1 << 30


def choice(prediction, collective):
    (row,) = (row for row in prediction["choices"] if row["collective"] == collective)
    return row["algorithm"], row["protocol"], row["channels"], row["microseconds"]


@pytest.mark.parametrize(
    ("job", "collective", "size", "expected"),
    [
        ("b300", "AllGather", 64 * MIB, ("Ring", "LL128", 32, 119.05)),
        ("b300 -n 2", "AllReduce", 4 * MIB, ("Tree", "LL128", 32, 69.508)),
        ("gb300 -n 2", "AllReduce", 32 * MIB, ("Ring", "LL128", 16, 228.30)),
        ("gb300 -n 8 --mnnvl", "ReduceScatter", 16 * MIB, ("NVLS", "Simple", 24, 80.330)),
        ("gb300 -n 8 --mnnvl", "ReduceScatter", GIB, ("Ring", "Simple", 32, 1592.6)),
    ],
)
def test_nccl_232_chooses(job, collective, size, expected):
    prediction = predict("--machine", *job.split(), "--as", "nccl-2.32", "--size", size)
    assert choice(prediction, collective) == (*expected[:3], pytest.approx(expected[3], rel=1e-4))


def test_nccl_232_has_another_speed_for_blackwell():
    prediction = predict("--machine", "b300", "-n", 2, "--remove", "nic3", "--as", "nccl-2.32")
    assert figures(prediction["graphs"]["nvls"]) == pytest.approx((7, 90.1, 96))


def test_nccl_232_keeps_a_host_whole_if_its_cpus_are_as_fast_as_its_nics(tmp_path):
    file = dump(tmp_path, "pcie")
    xeon = 'vendor="GenuineIntel" familyid="6" modelid="143"'
    file.write_text(
        file.read_text().replace(xeon, 'vendor="AuthenticAMD" familyid="191" modelid="2"')
    )
    for library, ring in (("nccl-2.30", (1, 24, 24)), ("nccl-2.32", (2, 12, 12))):
        assert figures(predict(file, "--as", library)["graphs"]["ring"]) == ring


@pytest.mark.parametrize(
    ("job", "env", "collective", "size", "expected"),
    [
        ("mi300x", {}, "AllGather", 8 * MIB, ("DDA", "Simple", None)),
        ("mi300x", {}, "AllGather", 16 * MIB, ("Ring", "Simple", 56)),
        ("mi355x", {}, "AllReduce", 64 * MIB, ("DDA", "Simple", None)),
        ("mi355x", {}, "AllReduce", 128 * MIB, ("Ring", "Simple", 112)),
        ("mi355x --type int32", {}, "AllReduce", MIB, ("Ring", "Simple", 64)),
        ("mi355x", {"RCCL_DDA_ENABLE": "0"}, "ReduceScatter", 2 * MIB, ("Ring", "Simple", 112)),
        ("mi355x -n 2", {}, "AllReduce", 2 * GIB, ("Ring", "Simple", 64)),
        ("mi355x -n 2", {}, "ReduceScatter", 16 * MIB, ("Ring", "LL128", 48)),
        ("mi355x -n 2", {}, "AllGather", MIB, ("Ring", "LL", 16)),
        ("mi355x -n 2", {"NCCL_LOCAL_REGISTER": "0"}, "AllGather", MIB, ("Direct", "Simple", 32)),
        ("mi355x -n 4", {}, "ReduceScatter", 4 * MIB, ("Direct", "Simple", 32)),
        ("mi355x -n 4", {}, "ReduceScatter", 8 * MIB, ("Ring", "LL128", 32)),
        ("mi355x -n 8", {}, "AllGather", 64 * MIB, ("Hier", "Simple", None)),
        ("mi355x -n 8", {}, "AllGather", 128 * MIB, ("Ring", "LL128", 56)),
    ],
)
def test_rccl_230_chooses(job, env, collective, size, expected):
    prediction = predict("--machine", *job.split(), "--as", "rccl-2.30", "--size", size, env=env)
    assert choice(prediction, collective)[:3] == expected


def test_rccl_230_bridges_a_lost_link_but_not_for_pxn():
    job = ("--machine", "mi355x", "-n", 4, "--remove", "gpu0-gpu1", "--as", "rccl-2.30")
    paths = predict(*job)["paths"]
    assert paths["gpu_to_gpu"][0][1] == {"type": "XGMI", "bandwidth": 48}
    assert [path["type"] for path in paths["gpu_to_nic"][0][:3]] == ["PIX", "PHB", "PXN"]


def test_rccl_230_allows_gpu_direct_to_a_gpu_on_the_cpu_itself():
    paths = predict("--machine", "mi250x", "-n", 2, "--as", "rccl-2.30")["paths"]
    assert [path["gpu_direct"] for path in paths["gpu_to_nic"][0]] == [True, False, False, False]


def test_a_gpu_whose_rules_are_missing_is_remarked_on(tmp_path):
    file = dump(tmp_path, "mi355x")
    assert "Ringside lacks" not in output_of(file, "--as", "rccl-2.30")
    file.write_text(file.read_text().replace("gfx950", "gfx1250"))
    assert "for gfx1250, which Ringside lacks" in said(
        predict(file, "--as", "rccl-2.30"), "assumed"
    )
