"""What the libraries do on the catalogue's machines, and how settings change it."""

import re

import pytest

from topo import dump, figures, method, output_of, predict, refusal, said

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
H100 = ("--machine", "hgx-h100", "--nodes", 2)
MI300X = ("--machine", "mi300x", "--nodes", 2)


def types(row):
    return [path["type"] for path in row]


@pytest.mark.parametrize(
    ("machine", "nodes", "ring", "channels"),
    [
        ("dgx-a100", 1, (12, 20, 20), 24),
        ("dgx-a100", 2, (8, 24, 24), 16),
        ("HGX H100", 1, (12, 30, 30), 24),
        ("h100", 2, (8, 48, 48), 16),
        ("b200", 1, (16, 45, 45), 32),
        ("mi250x", 2, (8, 31.5, 31.5), 16),
        ("MI300X", 1, (28, 12, 12), 56),
        ("mi300x", 2, (64, 5.25, 5.25), 64),
        ("mi350x", 1, (28, 12, 12), 112),
    ],
)
def test_catalogue_machines_get_the_figures_of_real_ones(machine, nodes, ring, channels):
    prediction = predict("--machine", machine, "--nodes", nodes)
    assert (figures(prediction["graphs"]["ring"]), prediction["channels"]) == (ring, channels)


def test_every_catalogue_machine_is_healthy_and_fits_two_screens():
    names = [line.split()[0] for line in output_of("--list-machines").splitlines()]
    assert len(names) == 12
    for name in names:
        kinds = {it["kind"] for it in predict("--machine", name, "--nodes", 4)["observations"]}
        assert not kinds & {"pcie", "missing-link", "flat-pci", "slow-nic", "incomplete"}, name
        lines = output_of("--machine", name, "--nodes", 4).splitlines()
        assert len(lines) <= 60 and max(map(len, lines)) <= 100, name


def test_choices_cover_each_collective_and_power_of_two():
    rows = {(row["collective"], row["bytes"]) for row in predict(*H100)["choices"]}
    names = ("AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce")
    assert rows == {(name, 1 << power) for name in names for power in range(3, 34)}
    assert {row["bytes"] for row in predict(*H100, "--size", "25M")["choices"]} == {25 * MIB}


def test_the_switch_reduces_only_types_that_it_knows():
    assert method(predict(*H100), "AllReduce", GIB) == ("NVLSTree", "Simple")
    assert method(predict("--machine", "h100"), "AllReduce", GIB) == ("NVLS", "Simple")
    assert method(predict(*H100, "--type", "int8"), "AllReduce", 8 * GIB) == ("Ring", "Simple")
    assert method(predict(*H100, "--type", "float8e4m3"), "AllReduce", 8 * GIB)[0] == "Tree"


def test_one_gpu_to_a_node_gathers_with_pat():
    others = [word for gpu in range(1, 8) for word in ("--remove", f"gpu{gpu}")]
    prediction = predict("--machine", "h100", "--nodes", 16, *others)
    assert method(prediction, "AllGather", 4 * MIB) == ("PAT", "Simple")


def test_rccl_gathers_small_buffers_directly_and_says_whose_rings_these_are():
    prediction = predict(*MI300X)
    assert method(prediction, "AllGather", 4 * MIB) == ("Direct", "Simple")
    assert method(prediction, "AllGather", 8 * MIB) == ("Ring", "LL128")
    assert prediction["recognised"]["model"] == "40"
    assert prediction["graphs"]["ring"]["orders_by"] == "ringside"
    assert "not RCCL's" in said(prediction, "recognised")


def test_a_link_of_a_ring_is_p2p_inside_a_node_and_stays_on_its_rail_between_nodes():
    for job in (H100, MI300X):
        prediction = predict(*job, "--all")
        for ring, transports in zip(
            prediction["rings"], prediction["ring_transports"], strict=True
        ):
            for rank, following, transport in zip(
                ring, ring[1:] + ring[:1], transports, strict=True
            ):
                nic = rank % 8
                assert transport == ("P2P" if rank // 8 == following // 8 else f"NET:{nic}g>{nic}g")


def test_the_two_trees_share_the_work_of_inner_nodes():
    prediction = predict("--machine", "h100", "--nodes", 8)
    half = prediction["channels"] // 2
    first, second = (
        {
            parent // 8
            for rank, parent in enumerate(tree)
            if parent >= 0 and parent // 8 != rank // 8
        }
        for tree in (prediction["trees"][0], prediction["trees"][half])
    )
    assert (first, second) == ({0, 2, 4, 6}, {1, 3, 5, 7})


def test_ports_of_one_card_are_merged(tmp_path):
    file = dump(tmp_path, "pcie")
    second_port = '<net name="mlx5_9" dev="2" speed="100000" port="2" guid="0x1" gdr="1"/></nic>'
    file.write_text(file.read_text().replace("</nic>", second_port, 1))
    assert predict(file, "--nodes", 2)["nics"] == [
        {"dev": 1, "name": "mlx5_1", "bandwidth": 25},
        {"dev": 3, "name": "mlx5_0+mlx5_9", "bandwidth": 37.5},
    ]
    assert len(predict(file, "--nodes", 2, env={"NCCL_IB_MERGE_NICS": 0})["nics"]) == 3


def test_a_host_is_split_where_its_nics_beat_the_link_between_its_cpus():
    prediction = predict("--machine", "pcie")
    assert (prediction["hosts"], prediction["nodes"], len(prediction["gpus"])) == (1, 2, 4)
    assert "GPUs 0-3, GPUs 4-7" in said(prediction, "split")
    assert predict("--machine", "pcie", env={"NCCL_NET_DISABLE_INTRA": 1})["nodes"] == 1


def test_multi_node_nvlink():
    rack = predict("--machine", "gb200", "--nodes", 18, "--mnnvl")
    assert (rack["nodes"], rack["ranks"], rack["paths"]["gpu_to_gpu"][0][71]["type"]) == (
        1,
        72,
        "NVL",
    )
    racks = predict("--machine", "gb200", "--nodes", 36, "--domain-nodes", 18)
    assert (racks["nodes"], len(racks["gpus"]), sorted(racks["rings"][0])) == (2, 72, [*range(144)])
    assert "NVSwitch" in refusal(*MI300X, "--mnnvl")
    assert "at most 576" in refusal("--machine", "gb200", "--nodes", 100000, "--mnnvl")


def test_unlike_nodes_run_on_the_worst_terms_of_each(tmp_path):
    good = dump(tmp_path, "h100", name="good.xml")
    small = dump(tmp_path, "h100", "--remove", "gpu7", "--remove", "nic7", name="small.xml")
    prediction = predict(good, small, good, "--nodes", 5)
    assert prediction["ranks"] == 39
    assert all(sorted(ring) == [*range(39)] for ring in prediction["rings"])
    assert (
        prediction["bandwidth"]["ring"] <= predict(small, "--nodes", 5)["bandwidth"]["ring"] < 384
    )
    assert "fewer than the 3 files" in refusal(good, small, good, "--nodes", 2)
    assert "does not drive" in refusal(good, dump(tmp_path, "mi300x"))


def test_the_largest_job_is_answered():
    assert "131072 ranks" in output_of("--machine", "mi300x", "--nodes", 16384)


def test_algorithm_and_protocol_settings():
    prediction = predict(*H100, env={"NCCL_ALGO": "ring;AllReduce:tree", "NCCL_PROTO": "^ll,LL128"})
    assert {
        (row["collective"] == "AllReduce", row["algorithm"], row["protocol"])
        for row in prediction["choices"]
    } == {
        (True, "Tree", "Simple"),
        (False, "Ring", "Simple"),
    }
    assert method(predict(*H100, env={"NCCL_ALGO": "Tree"}), "Broadcast", KIB) == (None, None)
    assert method(predict(*MI300X, env={"NCCL_ALGO": "Tree"}), "Broadcast", 8 * GIB) == (
        "Ring",
        "Simple",
    )
    assert '"Rnig" is none of' in refusal(*H100, env={"NCCL_ALGO": "Rnig"})


@pytest.mark.parametrize(
    ("job", "settings", "channels"),
    [
        (H100, {"NCCL_MAX_NCHANNELS": 4}, 4),
        (H100, {"NCCL_MIN_NCHANNELS": 1000}, 64),
        (MI300X, {"NCCL_MAX_NCHANNELS": 16}, 16),
        (("--machine", "mi300x"), {"NCCL_MIN_NCHANNELS": 112}, 112),
    ],
)
def test_channel_settings(job, settings, channels):
    assert predict(*job, env=settings)["channels"] == channels


def test_path_settings():
    def paths(table, **settings):
        return types(predict(*H100, env=settings)["paths"][table][0])

    assert paths("gpu_to_nic") == ["PIX", *["PXN"] * 7]
    assert paths("gpu_to_nic", NCCL_PXN_DISABLE=1) == ["PIX", *["PHB"] * 3, *["SYS"] * 4]
    assert paths("gpu_to_nic", NCCL_NET_GDR_LEVEL="LOC")[0] == "PHB"
    for off in ({"NCCL_P2P_DISABLE": 1}, {"NCCL_P2P_LEVEL": "LOC"}, {"NCCL_P2P_LEVEL": 0}):
        assert paths("gpu_to_gpu", **off)[:4] == ["LOC", *["PHB"] * 3]
    assert types(predict("--machine", "pcie", "--no-p2p")["paths"]["gpu_to_gpu"][0])[1] == "PHB"


def test_cross_nic_setting():
    ring = predict(*H100, env={"NCCL_CROSS_NIC": 0})["graphs"]["ring"]
    assert all(len(set(order["nics"])) == 1 for order in ring["orders"])
    assert all(len(set(order["nics"])) == 2 for order in predict(*H100)["graphs"]["ring"]["orders"])


def test_rccls_own_settings():
    searched = predict(*MI300X, env={"RCCL_MODEL_MATCHING_DISABLE": 1})
    assert (searched["recognised"], searched["graphs"]["ring"]["source"]) == (None, "search")
    given = predict(*MI300X, env={"NCCL_RINGS": "0 1|N0 0 2 4 6 1 3 5 7 N7|7 6 5 4 3 2 1 0"})
    assert figures(given["graphs"]["ring"]) == (2, 168, 168)
    assert given["rings"][0] == [0, 2, 4, 6, 1, 3, 5, 7, 15, 13, 11, 9, 14, 12, 10, 8]


def test_rings_that_rccl_drops_are_named():
    prediction = predict(*MI300X, env={"NCCL_RINGS": "0 1 2 3|N9 0 1 2 3 4 5 6 7 N9"})
    assert figures(prediction["graphs"]["ring"]) == (1, 0.1, 0.1)
    assert '"0 1 2 3" does not list each' in said(prediction, "dropped-ring")
    assert "names a NIC" in said(prediction, "dropped-ring")
    assert said(prediction, "not-recognised") == ""


def test_a_list_for_one_collective_leaves_the_others_alone():
    def broadcasts(**settings):
        rows = predict("--machine", "pcie", env=settings)["choices"]
        return [row for row in rows if row["collective"] == "Broadcast"]

    assert broadcasts(NCCL_PROTO="allreduce:Simple") == broadcasts()
    assert broadcasts(NCCL_PROTO="broadcast:^LL") != broadcasts()


def test_minus_two_leaves_a_channel_limit_unset():
    assert predict(*H100, env={"NCCL_MAX_NCHANNELS": -2})["channels"] == predict(*H100)["channels"]


def test_a_time_that_is_not_known_is_not_zero():
    trees = {"NCCL_ALGO": "Tree"}
    assert re.search(r"Broadcast .* unknown", output_of(*MI300X, "--size", "1G", env=trees))
    assert predict(*MI300X, env=trees)["choices"][-1]["microseconds"] is None
    broken = output_of(*H100[:2], "--remove", "gpu0-switch", env={"NCCL_ALGO": "NVLS"})
    assert re.search(r"AllReduce of 1 GiB, us +\d+ +fails\n", broken)


def test_settings_are_listed_as_used_or_ignored():
    settings = {
        "NCCL_PROTO": "LL",
        "NCCL_P2P_LEVEL": "pxb",
        "NCCL_RINGS": "0 1",
        "NCCL_IB_HCA": "mlx5_0",
        "NCCL_DEBUG": "INFO",
    }
    prediction = predict(*H100, env=settings)
    assert prediction["settings"] == {"NCCL_PROTO": "LL"}
    assert set(prediction["ignored_settings"]) == {"NCCL_P2P_LEVEL", "NCCL_RINGS", "NCCL_IB_HCA"}
    assert "NCCL_PROTO=LL" in output_of(*H100, env=settings)
