"""Runs `ringside topo`."""

import json

from harness import RINGSIDE, execute


def topo(*arguments, **options):
    return execute(RINGSIDE, "topo", *arguments, **options)


def output_of(*arguments, **options):
    result = topo(*arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def predict(*arguments, **options):
    return json.loads(output_of(*arguments, "--json", **options))


def refusal(*arguments, **options):
    result = topo(*arguments, **options)
    assert (result.returncode, result.stdout) == (2, "")
    return result.stderr


def dump(directory, machine, *arguments, name="node.xml"):
    """A topology file of a machine of the catalogue."""
    output_of("--machine", machine, *arguments, "--dump-topology", directory / name)
    return directory / name


def said(prediction, kind):
    return " ".join(it["summary"] for it in prediction["observations"] if it["kind"] == kind)


def method(prediction, collective, size):
    (row,) = (
        row
        for row in prediction["choices"]
        if (row["collective"], row["bytes"]) == (collective, size)
    )
    return row["algorithm"], row["protocol"]


def figures(graph):
    return graph["channels"], graph["intra_bandwidth"], graph["inter_bandwidth"]
