"""What `ringside topo` says beyond the libraries: reasons, what-ifs and better rings."""

import re
from collections import Counter
from itertools import pairwise
from xml.etree import ElementTree

import pytest

from topo import dump, figures, output_of, predict, refusal, said

H100 = ("--machine", "hgx-h100", "--nodes", 2)
MI300X = ("--machine", "mi300x", "--nodes", 2)
GB200 = ("--machine", "gb200")
DOMAIN = (*GB200, "--nodes", 18, "--mnnvl")


def test_it_names_what_limits_bandwidth():
    assert "384 GB/s, since all cross PCIe out of mlx5_0" in said(predict(*H100), "limit")
    assert "the wire of cxi0" in said(predict("--machine", "mi300a", "--nodes", 2), "limit")
    limit = said(predict("--machine", "h100", "--slow", "gpu3-switch=50%"), "limit")
    assert "185.4 GB/s, since all cross NVLink from the NVSwitch to GPU 3" in limit


@pytest.mark.parametrize(
    ("job", "change", "kind", "words"),
    [
        (MI300X, ("--remove", "gpu2-gpu5"), "missing-link", "GPU 2 to GPU 5: no xGMI link"),
        (
            MI300X,
            ("--remove", "mlx5_3"),
            "no-gpu-direct",
            "GPU 3 with mlx5_0: GPUDirect is off, since the path is PHB",
        ),
        (MI300X, ("--remove", "gpu2-gpu5"), "no-p2p", "GPUs 2, 5: data between them goes"),
        (H100, ("--remove", "gpu0-switch"), "no-p2p", "GPUs 0-3: data between some of them"),
        (H100, ("--remove", "gpu0-switch"), "search", "at 100% with the library's surcharge"),
        (MI300X, ("--remove", "mlx5_3"), "shared-nic", "mlx5_0 (GPUs 0, 3)"),
        (MI300X, ("--remove", "mlx5_3"), "not-recognised", "they need 4, 8 or 16 NICs"),
        (
            MI300X,
            ("--slow", "nic1=25%"),
            "slow-nic",
            "mlx5_1: 100 Gb/s, where others of its kind have 400",
        ),
        (H100, ("--slow", "gpu6=50%"), "pcie", "GPU 6: the link is PCIe 5.0 x16 at 50%"),
        (H100, ("--slow", "0000:04:00.0=25%"), "pcie", "GPU 0: the way to the CPU narrows"),
        (
            H100,
            ("--remove", "gpu1-switch"),
            "missing-link",
            "GPU 1: 0 NVLinks, where other GPUs have 18",
        ),
        (MI300X, ("--slow", "gpu0-gpu1=50%"), "missing-link", "GPU 1: 50% of the xGMI link"),
        (MI300X, ("--slow", "gpu0-gpu1=50%"), "not-recognised", "a full-speed xGMI link"),
        (
            MI300X,
            [f"--remove=gpu{gpu}-gpu{gpu + 1}" for gpu in (0, 2, 4, 6)],
            "missing-link",
            "GPU 6 to GPU 7: no xGMI link",
        ),
        (GB200, ("--slow", "gpu0=10%"), "pcie", "GPU 0: the C2C link to the CPU carries 22.5"),
        (GB200, ("--slow", "gpu0=10%"), "no-change", "as fast as before"),
        (H100, ("--slow", "gpu0=50%"), "assumed", "A real one does not notice"),
        (
            ("--machine", "mi250x"),
            ("--remove", "gpu1-gpu3"),
            "missing-link",
            "GPUs 1, 3: 5 xGMI links",
        ),
    ],
)
def test_it_says_what_is_wrong(job, change, kind, words):
    assert words in said(predict(*job, *change), kind)


def test_it_says_why_gpu_direct_is_off(tmp_path):
    file = dump(tmp_path, "h100")
    file.write_text(re.sub(r'(name="mlx5_2".*)gdr="1"', r'\1gdr="0"', file.read_text()))
    assert "mlx5_2: the NIC does not offer GPUDirect" in said(
        predict(file, "--nodes", 2), "no-gpu-direct"
    )
    file.write_text(file.read_text().replace('gdr="1" />', 'gdr="0" />'))
    assert "GPUDirect is off, since the NIC does not offer it" in said(
        predict(file, "--nodes", 2), "no-gpu-direct"
    )
    too_far = predict(*H100, env={"NCCL_NET_GDR_LEVEL": "LOC"})
    assert "NCCL_NET_GDR_LEVEL allows at most LOC" in said(too_far, "no-gpu-direct")


def test_it_notices_a_virtual_machines_flat_tree(tmp_path):
    gpus = "".join(
        f'<pci busid="0000:00:1{gpu}.0" class="0x030200"><gpu dev="{gpu}" sm="80" rank="{gpu}"/></pci>'
        for gpu in range(4)
    )
    (tmp_path / "vm.xml").write_text(f'<system><cpu numaid="0">{gpus}</cpu></system>')
    assert "virtual machine" in said(predict(tmp_path / "vm.xml"), "flat-pci")
    # It costs GPUDirect only where a NIC offers that.
    for gdr in (0, 1):
        nic = f'<pci busid="0000:00:20.0"><nic><net dev="0" gdr="{gdr}"/></nic></pci>'
        (tmp_path / "vm.xml").write_text(f'<system><cpu numaid="0">{gpus}{nic}</cpu></system>')
        assert bool(said(predict(tmp_path / "vm.xml", "-n", 2), "flat-pci")) == bool(gdr)


def test_a_what_if_shows_before_and_after():
    prediction = predict(*MI300X, "--remove", "NIC3")
    assert (prediction["before"]["bandwidth"]["ring"], prediction["bandwidth"]["ring"]) == (336, 48)
    assert [(nic["dev"], nic["name"]) for nic in prediction["nics"]][2:4] == [
        (2, "mlx5_2"),
        (3, "mlx5_4"),
    ]
    assert re.search(r"rings, GB/s +336 +48 +-86%", output_of(*MI300X, "--remove", "nic3"))
    assert predict(*H100, "--remove", "gpu0", "--on-node", 1)["ranks"] == 15


def test_comparing_two_files_is_the_same_what_if(tmp_path):
    good = dump(tmp_path, "mi300x", name="good.xml")
    bad = dump(tmp_path, "mi300x", "--remove", "gpu0-gpu1", name="bad.xml")
    compared = predict(good, "--compare", bad, "--nodes", 2)
    changed = predict(good, "--remove", "gpu0-gpu1", "--nodes", 2)
    assert [compared[key] for key in ("before", "graphs", "choices")] == [
        changed[key] for key in ("before", "graphs", "choices")
    ]


def test_each_side_of_a_comparison_runs_its_vendors_library(tmp_path):
    nvidia, amd = dump(tmp_path, "h100"), dump(tmp_path, "mi300x", name="amd.xml")
    compared = predict(nvidia, "--compare", amd)
    assert compared["before"]["choices"] == predict(nvidia)["choices"]
    assert compared["choices"] == predict(amd)["choices"]
    assert "does not drive" in refusal(nvidia, "--compare", amd, "--as", "nccl-2.30")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("--remove", "gpu8"), 'has no "gpu8"'),
        (("--remove", "gpu0-gpu1"), 'has no "gpu0-gpu1"'),
        (("--slow", "gpu0"), "from 1% to 100%"),
        (("--slow", "gpu0=0.5"), "from 1% to 100%"),
        (("--slow", ""), "from 1% to 100%"),
        (("--remove", "gpu0", "--on-node", 2), "0 to 1"),
        (("--on-node", 1), "needs --remove"),
        ([word for nic in range(8) for word in ("--remove", f"nic{nic}")], "has no NIC"),
    ],
)
def test_an_impossible_what_if_is_refused(change, words):
    assert words in refusal(*H100, *change)


@pytest.mark.parametrize("lost", ["nic0", "nic5", "gpu0-gpu1", "gpu2-gpu7"])
def test_optimized_rings_save_a_damaged_mi300x(tmp_path, lost):
    node = dump(tmp_path, "mi300x", "--remove", lost)
    graphs = tmp_path / "graphs.xml"
    optimized = predict(node, "--nodes", 2, "--optimize", "-o", graphs)["optimized"]
    assert optimized["bandwidth"]["bound"] == 336
    assert optimized["bandwidth"]["ring"] >= 0.8 * 336 and optimized["keeps_rails"]

    # Each xGMI link, and each NIC's PCIe link, carries 48 GB/s each way.
    ring = ElementTree.parse(graphs).find("graph[@id='0']")
    hops = Counter(
        pair
        for channel in ring
        for pair in pairwise(it.tag + str(int(it.get("dev"), 16)) for it in channel)
    )
    assert max(hops.values()) * float(ring.get("speedintra")) <= 48
    assert tuple(lost.split("-")) not in hops

    loaded = predict(node, "--nodes", 2, env={"NCCL_GRAPH_FILE": graphs})
    assert (loaded["bandwidth"], loaded["choices"]) == (
        optimized["bandwidth"],
        optimized["choices"],
    )


def test_unlike_nodes_get_a_graph_file_each_that_agree_on_rails(tmp_path):
    optimized = predict(*MI300X, "--remove", "nic2", "--on-node", 1, "--optimize", cwd=tmp_path)[
        "optimized"
    ]
    assert optimized["files"] == ["ringside-graph.0.xml", "ringside-graph.1.xml"]
    assert optimized["bandwidth"]["ring"] >= 0.8 * 336 and optimized["keeps_rails"]
    assert sorted(path.name for path in tmp_path.iterdir()) == optimized["files"]


def test_where_the_library_cannot_be_beaten_its_own_graphs_are_written(tmp_path):
    prediction = predict(*H100, "--optimize", cwd=tmp_path)
    assert not prediction["optimized"]["improved"]
    loaded = predict(*H100, env={"NCCL_GRAPH_FILE": tmp_path / "ringside-graph.xml"})
    assert (figures(loaded["graphs"]["ring"]), loaded["rings"]) == (
        (8, 48, 48),
        prediction["rings"],
    )


def test_no_input_is_overwritten(tmp_path):
    node = dump(tmp_path, "h100")
    before = node.read_text()
    for writing in (("--optimize", "-o"), ("--svg",), ("--dump-graphs",)):
        assert "already in use" in refusal(node, *writing, node)
    assert node.read_text() == before
    assert "cannot write" in refusal(node, "--svg", tmp_path / "missing/a.svg")


def test_rings_for_a_very_slow_network_can_be_read_back(tmp_path):
    node, graph = dump(tmp_path, "dgx-a100"), tmp_path / "graph.xml"
    node.write_text(re.sub(r' speed="\d+"', ' speed="10"', node.read_text()))
    rings = predict(node, "-n", 2, "--optimize", "-o", graph)["optimized"]["bandwidth"]["ring"]
    assert 0.005 < rings <= 0.01
    assert predict(node, "-n", 2, env={"NCCL_GRAPH_FILE": graph})["bandwidth"]["ring"] == rings


def test_a_what_if_reaches_every_host_of_a_domains_dump(tmp_path):
    domain = ElementTree.parse(dump(tmp_path, "gb200"))
    for cpu in ElementTree.parse(tmp_path / "node.xml").getroot():
        cpu.set("host_hash", "0x1")
        for gpu in cpu.iter("gpu"):
            gpu.set("rank", str(int(gpu.get("rank")) + 4))
        domain.getroot().append(cpu)
    domain.write(tmp_path / "domain.xml")
    changed = tmp_path / "changed.xml"
    output_of(tmp_path / "domain.xml", "-n", 2, "--remove", "nic0", "--dump-topology", changed)
    devs = Counter(net.get("dev") for net in ElementTree.parse(changed).iter("net"))
    assert devs == {"0": 2, "1": 2, "2": 2}


def test_unlike_cost_figures_are_pointed_out(tmp_path):
    old, new = dump(tmp_path, "mi300x"), dump(tmp_path, "mi350x", name="new.xml")
    assert "rank 0's" in said(predict(old, new), "unlike-costs")
    assert predict(old, old) == predict(old, "--nodes", 2)
    assert said(predict(old, old), "unlike-costs") == ""


def test_a_graph_file_that_overloads_a_link_is_pointed_out(tmp_path):
    graph = {"NCCL_GRAPH_FILE": tmp_path / "graph.xml"}
    output_of(*MI300X, "--remove", "nic3", "--optimize", "-o", graph["NCCL_GRAPH_FILE"])
    assert said(predict(*MI300X, "--remove", "nic3", env=graph), "assumed") == ""
    assert "overload" in said(predict(*MI300X, env=graph), "assumed")


@pytest.mark.parametrize(
    ("slowed", "words"),
    [
        ("nic0=10%", "overload the wire of mlx5_0 (5 GB/s) with 42, which holds them to 40 GB/s"),
        ("gpu3=50%", "to GPU 3 (24 GB/s) with 42, which holds them to 192 GB/s"),
    ],
)
def test_a_table_that_overloads_a_link_is_pointed_out_below_the_bound_too(slowed, words):
    prediction = predict(*MI300X, "--slow", slowed)
    assert prediction["bandwidth"]["ring"] < prediction["bandwidth"]["bound"]
    assert words in said(prediction, "assumed")


def test_a_table_that_still_fits_is_not():
    assert said(predict(*MI300X, "--slow", "nic0=90%"), "assumed") == ""


def test_trees_rated_past_a_weak_gpu_are_pointed_out():
    weak = predict("--machine", "h100", "--slow", "gpu0-switch=50%")
    assert "rates its trees at 360 GB/s" in said(weak, "assumed")
    healthy = predict(*GB200)
    assert healthy["bandwidth"]["tree"] > healthy["bandwidth"]["bound"]
    assert said(healthy, "assumed") == ""


def test_bridges_and_tunnels_are_pointed_out(tmp_path):
    def node(*names):
        gpu = '<pci busid="0000:01:00.0" class="0x030200"><gpu dev="0" sm="89"/></pci>'
        nets = "".join(
            f'<net name="{name}" dev="{dev}" speed="2300"/>' for dev, name in enumerate(names)
        )
        file = tmp_path / "node.xml"
        file.write_text(f'<system><cpu numaid="0">{gpu}<nic>{nets}</nic></cpu></system>')
        return file

    remark = said(predict(node("br0", "tunl0"), "-n", 2), "virtual-nic")
    assert remark.startswith("br0, tunl0: ") and "NCCL_SOCKET_IFNAME" in remark
    assert said(predict(node("br0", "tunl0")), "virtual-nic") == ""
    assert said(predict(node("eth0"), "-n", 2), "virtual-nic") == ""
    two = node("br0", "tunl0")
    assert "set NCCL_SOCKET_IFNAME first" in output_of(two, "-n", 2, "--optimize", cwd=tmp_path)


@pytest.mark.parametrize(("machine", "full"), [("dgx-a100", 12), ("h100", 18), ("b200", 18)])
def test_nvlinks_that_all_gpus_lack_are_missed(tmp_path, machine, full):
    node = dump(tmp_path, machine)
    assert said(predict(node), "missing-link") == ""
    node.write_text(node.read_text().replace(f'count="{full}"', 'count="8"'))
    remark = said(predict(node), "missing-link")
    assert re.match(f"GPUs 0-7: 8 NVLinks, where .* have {full}\\. .* fewer by design", remark)


def test_a_channel_limit_says_why_it_changes_no_bandwidth():
    limited = predict(*H100, env={"NCCL_MAX_NCHANNELS": "2"})
    assert limited["bandwidth"] == predict(*H100)["bandwidth"]
    assert "Only 2 rings will run, rated at 96 GB/s" in said(limited, "channels")
    assert "32 channels" in said(predict(*H100, env={"NCCL_MIN_NCHANNELS": "32"}), "channels")
    assert said(predict(*H100, env={"NCCL_MAX_NCHANNELS": "64"}), "channels") == ""
    usual = str(predict(*H100)["channels"])
    assert said(predict(*H100, env={"NCCL_MAX_NCHANNELS": usual}), "channels") == ""


def test_a_setting_that_keeps_rccl_from_its_table_is_not_blamed_on_the_hardware():
    assert "need peer access" in said(predict(*MI300X, "--no-p2p"), "not-recognised")
    staged = predict(*MI300X, env={"NCCL_NET_GDR_LEVEL": "LOC"})
    assert "without GPUDirect" in said(staged, "not-recognised")


def test_of_like_nodes_none_is_called_the_slowest():
    assert "The node shown is rank 0's.\n" in output_of("--machine", "pcie")


def test_a_long_ring_wraps():
    ring = re.search(r"\n  ring 0 (.*?)\n\n", output_of(*DOMAIN), re.DOTALL)
    assert ring[1].split() == [str(rank) for rank in range(72)]
    assert max(map(len, ring[0].splitlines())) <= 100


@pytest.mark.parametrize(
    ("name", "value", "taken"),
    [("NCCL_CROSS_NIC", 7, 0), ("NCCL_P2P_DISABLE", 2, 0), ("NCCL_MAX_NCHANNELS", 0, 1)],
)
def test_a_value_that_the_library_takes_for_another_is_pointed_out(name, value, taken):
    odd, plain = (predict(*H100, env={name: str(it)}) for it in (value, taken))
    assert f"takes {name}={value} as {taken}" in said(odd, "setting")
    assert (odd["rings"], said(plain, "setting")) == (plain["rings"], "")


def test_what_unlike_nodes_agree_on_is_explained():
    job = ("--machine", "mi300x", "-n", 16, "--slow", "gpu0-gpu1=50%", "--on-node", 5)
    remarks = said(predict(*job), "search")
    assert "keeps only 1 of 8 rings" in remarks
    assert "(1, on mi300x (changed)) and the lowest speed (5.25 GB/s each, on mi300x)" in remarks
    text = output_of(*job)
    assert re.search(r"trees, GB/s +336 +0.1, nominal\n", text)
    assert "7 to 7 GPUs, slowed" in text


def test_of_unlike_nodes_the_slowest_is_shown(tmp_path):
    good = dump(tmp_path, "h100", name="good.xml")
    bad = dump(tmp_path, "h100", "--remove", "nic3", name="bad.xml")
    text = output_of(good, bad, good)
    assert "rank 8's, the slowest" in text and not re.search(r"mlx5_3 +PIX", text)
    prediction = predict(good, bad, good)
    assert said(prediction, "unlike-nodes") == f"{bad} has 7 NICs, where {good} has 8"
    assert prediction["paths"] == predict(good, "-n", 3)["paths"]


def test_a_gpu_has_one_number_in_its_nvlink_domain():
    job = (*DOMAIN, "--slow", "gpu1-switch=50%", "--slow", "nic2=50%", "--on-node", 17)
    prediction = predict(*job)
    assert "GPU 69" in said(prediction, "limit")
    assert said(prediction, "missing-link").startswith("GPU 69: 9 NVLinks")
    assert said(prediction, "slow-nic").startswith("mlx5_2 of host 17: ")
    assert re.search(r"\n  69 .* 9 to the switch", output_of(*job))
    assert said(predict(*job, "--domain-nodes", 9), "missing-link").startswith(
        "on the domain with gb200 (changed), GPU 33: "
    )


def test_a_flaw_that_limits_no_ring_says_so():
    harmless = "does not limit this job's rings"
    assert harmless in said(predict(*H100, "--slow", "0000:04:00.0=25%"), "pcie")
    assert harmless in said(predict("--machine", "h100", "--slow", "nic0=10%"), "slow-nic")
    for job in (H100, MI300X):
        remark = said(predict(*job, "--slow", "nic0=10%"), "slow-nic")
        assert remark and harmless not in remark
