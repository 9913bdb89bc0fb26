"""What `ringside topo` says beyond the libraries: reasons, what-ifs, better rings and pictures."""

import re
import shutil
from collections import Counter
from itertools import pairwise
from xml.etree import ElementTree

import pytest

from harness import execute
from topo import dump, figures, output_of, predict, refusal, said

H100 = ("--machine", "hgx-h100", "--nodes", 2)
MI300X = ("--machine", "mi300x", "--nodes", 2)
SVG = "{http://www.w3.org/2000/svg}"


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
        (MI300X, ("--remove", "mlx5_3"), "shared-nic", "mlx5_0 (GPUs 0, 3)"),
        (MI300X, ("--remove", "mlx5_3"), "not-recognised", "so it searches"),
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


def test_the_svg_shows_the_node_the_chosen_ring_and_a_chart(tmp_path):
    prediction = predict(*H100, "--channel", 3, "--svg", tmp_path / "node.svg")
    picture = ElementTree.parse(tmp_path / "node.svg").getroot()
    words = {text.strip() for text in picture.itertext()}
    assert {
        "GPU 0",
        "GPU 7",
        "mlx5_0",
        "mlx5_7",
        "CPU 1",
        "NVSwitch",
        "AllReduce",
        "8 GiB",
    } <= words
    order = " ".join(map(str, prediction["graphs"]["ring"]["orders"][3]["gpus"]))
    assert f"Ring 3 of 16: {order}" in words
    assert len(picture.findall(f"{SVG}path[@class='ring']")) == 9
    assert len(picture.findall(f".//{SVG}polyline")) == 5
    assert "0 to 15" in refusal(*H100, "--channel", 16)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize("machine", ["mi250x", "mi300x", "dgx-a100", "gb200"])
def test_graphviz_draws_the_node_without_complaint(tmp_path, machine):
    output_of("--machine", machine, "--nodes", 2, "--dot", tmp_path / "node.dot")
    drawn = execute("dot", "-Tsvg", tmp_path / "node.dot")
    assert (drawn.returncode, drawn.stderr) == (0, "")
    assert {"GPU 3", "other hosts"} <= set(ElementTree.fromstring(drawn.stdout).itertext())


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_names_from_a_file_stay_text_in_every_output(tmp_path):
    node = dump(tmp_path, "pcie")
    name = "&lt;b&gt;&quot;\\N&#27;[2J"
    node.write_bytes(node.read_bytes().replace(b"mlx5_0", name.encode() + b"\xff"))
    text = output_of(
        node, "--all", "--svg", tmp_path / "a.svg", "--dot", tmp_path / "a.dot", errors="replace"
    )
    assert "\x1b" not in text and '<b>"\\N\\x1b[2J' in text
    assert predict(node)["nics"][0]["name"] == '<b>"\\N\x1b[2J\ufffd'
    drawn = execute("dot", "-Tsvg", tmp_path / "a.dot")
    assert (drawn.returncode, drawn.stderr) == (0, "")
    for picture in (drawn.stdout, (tmp_path / "a.svg").read_text()):
        assert '<b>"\\N\\x1b[2J?' in ElementTree.fromstring(picture).itertext()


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
