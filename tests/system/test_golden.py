"""Whole outputs against tests/data/golden, whose README has the rules. UPDATE_GOLDEN=1 rewrites them."""

import difflib
import hashlib
import json
import os
import re

import pytest

from harness import BUILD, RINGSIDE, ROOT, execute, succeed
from test_captures import NAMES, SLOW
from test_old_recordings import unpack_fixture

GOLDEN = ROOT / "tests/data/golden"
SIMULATE = BUILD / "bin/ringside-simulate"

CAPTURES = [name for name in NAMES if name not in SLOW]
ARCHIVES = {path.name.split(".")[0] for path in ROOT.glob("tests/data/format-1/*.tar.xz")}
FIXTURES = sorted(ARCHIVES - {"replays"})
FAULTS = succeed(SIMULATE, "--faults").split()
STYLES = {
    "blocking": "tensor=2 data=2 pipeline=2 ranks-per-host=2",
    "overlapped": "data=4 ranks-per-host=1",
    "halo": "data=6 ranks-per-host=3",
}
TROUBLES = {
    "none": "",
    "host": "size=0.7",
    "gpu": "size=0.7",
    "link": "size=20",
    "absent": "first-step=9",
}
# The halo's MPI has neither GPUs nor proxies.
TRAININGS = [
    f"{style}-{trouble}"
    for style in STYLES
    for trouble in TROUBLES
    if style != "halo" or trouble not in ("gpu", "link")
]
REPORTED = {"blocking-none", "overlapped-gpu", "overlapped-link", "overlapped-absent", "halo-host"}


def lay_out(value, indent=""):
    """As JSON, with all that fits on one line."""
    flat = json.dumps(value, ensure_ascii=False)
    if len(indent + flat) <= 120 or not isinstance(value, dict | list):
        return flat
    inner = indent + " "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + lay_out(each, inner) for each in value) + f"\n{indent}]"
    items = (f'{inner}"{key}": {lay_out(each, inner)}' for key, each in value.items())
    return "{\n" + ",\n".join(items) + f"\n{indent}}}"


def abridge(text):
    lines = text.splitlines(keepends=True)
    if len(lines) <= 12:
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    return "".join([*lines[:4], f"[{len(lines)} lines in all, SHA-256 {digest}]\n", *lines[-8:]])


class Transcript:
    """Commands on the bench's recording, with what they print and how they exit."""

    def __init__(self, bench):
        self.bench = bench
        self.text = ""

    def mask_text(self, text):
        return text

    def mask_object(self, fields):
        return fields

    def parse(self, text):
        return json.loads(
            text,
            parse_float=lambda number: float(f"{float(number):.13g}"),
            object_hook=self.mask_object,
        )

    def run(self, command, *options, shorten=lambda text: text):
        words = [command, self.bench.recording.name, *options]
        result = execute(RINGSIDE, *words, cwd=self.bench.directory, env={"TZ": "UTC"})
        if "--json" in options:
            output = lay_out(self.parse(result.stdout)) + "\n"
        else:
            output = self.mask_text(shorten(result.stdout))
        errors = "".join(f"[stderr] {line}\n" for line in result.stderr.splitlines())
        self.text += f"$ ringside {' '.join(words)}\n{output}{errors}[exit {result.returncode}]\n\n"
        return result.stdout

    def why(self):
        plain = self.run("why")
        self.run("why", "--all", shorten=lambda text: text.replace(plain, "[as above]\n", 1))
        return json.loads(self.run("why", "--json"))

    def report_and_export(self):
        self.run("report")
        self.run("report", "--json")
        self.run("export", "--format", "proxytrace", shorten=abridge)

    def simulate(self, name, settings):
        self.bench.recording = self.bench.directory / name
        printed = succeed(SIMULATE, self.bench.recording, *settings.split())
        self.text += f"$ ringside-simulate {name} {' '.join(settings.split())}\n{printed}\n"
        return printed

    def compare(self, name):
        path, text = GOLDEN / f"{name}.txt", self.text.removesuffix("\n")
        if os.environ.get("UPDATE_GOLDEN") == "1":
            path.write_text(text)
        lines = path.read_text().splitlines(), text.splitlines()
        changes = "\n".join(difflib.unified_diff(*lines, name, "now", lineterm=""))
        assert not changes, f"if this is meant, run with UPDATE_GOLDEN=1\n{changes}"


class TrainingTranscript(Transcript):
    """The simulator's own thread id is in every call, and so changes how well they compress."""

    def mask_text(self, text):
        return re.sub(r"[\d.]+ \w+ on disk; [\d.]+ bytes", "SIZE on disk; N bytes", text)

    def mask_object(self, fields):
        is_cost = "bytes_per_call" in fields
        return fields | {"bytes": "SIZE", "bytes_per_call": "SIZE"} if is_cost else fields


@pytest.mark.parametrize("name", CAPTURES)
def test_capture(bench, name):
    unpack_fixture(bench, "replays.tar.xz")
    bench.recording = (bench.recording / name).rename(bench.directory / name)
    transcript = Transcript(bench)
    transcript.why()
    transcript.compare(f"captures/{name}")


@pytest.mark.parametrize("name", FIXTURES)
def test_fixture(bench, name):
    unpack_fixture(bench, f"{name}.tar.xz")
    transcript = Transcript(bench)
    transcript.why()
    transcript.run("why", "--json", "--all")
    transcript.report_and_export()
    transcript.compare(f"fixtures/{name}")


@pytest.mark.parametrize("name", FAULTS)
def test_fault(bench, name):
    transcript = Transcript(bench)
    for seed in range(3):
        settings = f"fault={name} seed={seed} most-ranks=8"
        transcript.simulate(f"job{seed}", settings)
        transcript.why()
    transcript.compare(f"faults/{name}")


@pytest.mark.parametrize("name", TRAININGS)
def test_training(bench, name):
    style, trouble = name.split("-")
    job = f"style={style} {STYLES[style]} trouble={trouble} {TROUBLES[trouble]}"
    transcript = TrainingTranscript(bench)
    transcript.simulate("job1", f"{job} seed=1")
    transcript.why()
    if name in REPORTED:
        transcript.report_and_export()
    transcript.simulate("job2", f"{job} seed=2 culprit=3 first-step=15 steps=60")
    transcript.why()
    transcript.compare(f"training/{name}")


def test_no_golden_file_is_left_over():
    cases = {"captures": CAPTURES, "fixtures": FIXTURES, "faults": FAULTS, "training": TRAININGS}
    files = {(path.parent.name, path.stem) for path in GOLDEN.glob("*/*")}
    assert files <= {(folder, name) for folder, names in cases.items() for name in names}
