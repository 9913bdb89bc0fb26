"""The SVG and Graphviz pictures of `ringside topo`."""

import shutil
from xml.etree import ElementTree

import pytest

from harness import execute
from topo import dump, output_of, predict, refusal

H100 = ("--machine", "hgx-h100", "--nodes", 2)
SVG = "{http://www.w3.org/2000/svg}"


def drawn_as_svg(directory, *arguments):
    output_of(*arguments, "--svg", directory / "node.svg")
    picture = ElementTree.parse(directory / "node.svg").getroot()
    return picture, {text.strip() for text in picture.itertext()}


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


@pytest.mark.parametrize(
    ("machine", "change", "lines", "expected"),
    [
        ("mi300x", "--remove=gpu2-gpu5", 1, {"removed", "Removed or slowed: GPU 2 to GPU 5"}),
        ("mi300x", "--slow=gpu2-gpu5=50%", 1, {"at 50%"}),
        ("h100", "--remove=gpu1-switch", 1, {"0 of 18", "Removed or slowed: GPU 1 to the switch"}),
        ("h100", "--remove=nic3", 0, {"Removed or slowed: mlx5_3"}),
        ("h100", "--slow=gpu3=50%", 0, {"Removed or slowed: the link of GPU 3"}),
        ("mi300x", "--remove=gpu0", 0, {"Removed or slowed: the GPU at 0000:08:00.0"}),
    ],
)
def test_the_svg_marks_what_a_what_if_took(tmp_path, machine, change, lines, expected):
    picture, words = drawn_as_svg(tmp_path, "--machine", machine, change)
    assert expected <= words
    assert len(picture.findall(f"{SVG}path[@class='lost']")) == lines


def test_a_ring_crosses_an_nvlink_domain_by_the_switch(tmp_path):
    picture, words = drawn_as_svg(tmp_path, "--machine", "gb200", "--nodes", 18, "--mnnvl")
    assert {"Ring 0 of 32: (71 >) 0 1 2 3 (> 4)", "from 71", "to 4"} <= words
    assert not {"in", "out"} & words
    assert len(picture.findall(f"{SVG}path[@class='ring']")) == 5


def test_graphviz_names_a_full_mesh_and_draws_only_its_losses(tmp_path):
    output_of("--machine", "mi300x", "--remove", "gpu2-gpu5", "--dot", tmp_path / "node.dot")
    text = (tmp_path / "node.dot").read_text()
    assert "xGMI joins every two GPUs" in text and "xlabel=<removed>" in text
    # The ring's eight hops, and the lost link.
    assert text.count("shape=point") == 9
