"""Whole outputs against tests/data/golden, whose README has the rules. UPDATE_GOLDEN=1 rewrites them."""

import difflib
import hashlib
import json
import os
import re
import shutil

import pytest

from harness import BUILD, RINGSIDE, ROOT, execute, succeed
from test_captures import NAMES, SLOW, replay
from test_old_recordings import unpack_fixture

GOLDEN = ROOT / "tests/data/golden"
SIMULATE = BUILD / "bin/ringside-simulate"

CAPTURES = [name for name in NAMES if name not in SLOW]
# Where a capture's ranks act so close together that a replay may give either of two right answers.
RACES = {
    # Rank 0 exits as the others end one call and begin the next.
    "exited-3": r'((?<=needed it for AllReduce #)|(?<=^ {5}"number": ))1[01]',
    # Two ranks begin to wait for the culprit, each on its own communicator.
    "grid-missing-4": "0x49841b82ab57996f|0x2bf222bf95ed4515",
}
FIXTURES = sorted(path.name.split(".")[0] for path in ROOT.glob("tests/data/format-1/*.tar.xz"))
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

    def changes(self, name):
        path = GOLDEN / f"{name}.txt"
        golden = path.read_text().splitlines() if path.exists() else []
        lines = self.text.splitlines()[:-1]
        return "\n".join(difflib.unified_diff(golden, lines, name, "now", lineterm=""))

    def compare(self, name):
        if os.environ.get("UPDATE_GOLDEN") == "1":
            (GOLDEN / f"{name}.txt").write_text(self.text.removesuffix("\n"))
        changes = self.changes(name)
        assert not changes, f"if this is meant, run with UPDATE_GOLDEN=1\n{changes}"


class TrainingTranscript(Transcript):
    """The simulator's own thread id is in every call, and so changes how well they compress."""

    def mask_text(self, text):
        return re.sub(r"[\d.]+ \w+ on disk; [\d.]+ bytes", "SIZE on disk; N bytes", text)

    def mask_object(self, fields):
        is_cost = "bytes_per_call" in fields
        return fields | {"bytes": "SIZE", "bytes_per_call": "SIZE"} if is_cost else fields


class ReplayTranscript(Transcript):
    """A replay ends about when stacks are first taken, so it may have all, some or none. A rank
    that only waits is described if it has them."""

    def __init__(self, bench):
        super().__init__(bench)
        verdict = bench.why("--all")
        ranks = verdict["ranks"]
        self.culprits = {rank for finding in verdict["findings"] for rank in finding["culprits"]}
        self.host = ranks[0]["host"]
        self.pids = {str(rank["pid"]): f"PID{rank['rank']}" for rank in ranks}

    def mask_names(self, text):
        text = re.sub(
            rf"(\(|\bof |\bon ){re.escape(self.host)}(?=[,)]|$)", r"\1HOST", text, flags=re.M
        )
        return re.sub(r"(?<=pid )\d+", lambda match: self.pids[match[0]], text)

    def mask_row(self, match):
        pids = (self.pids.get(pid, "PID") for pid in match["pids"].split())
        rest = re.sub(r"^python\S* +", "PYTHON  ", match["rest"])
        return "  ".join([f"{match['rank'] or ''}HOST", *pids, rest])

    def mask_text(self, text):
        text = re.sub(r"; it was in\n( {14}.*\n)+", "\n", text)
        text = re.sub(r"^ {12}\((no|py-spy) .*\)\n", "", text, flags=re.M)
        text = re.sub(
            r"^  rank (\d+) .*\n",
            lambda match: match[0] if int(match[1]) in self.culprits else "",
            text,
            flags=re.M,
        )
        text = re.sub(r"\b(for|after) [\d.]+ m?s\b", r"\1 TIME", text)
        row = rf"^(?P<rank> +\d+  )?{re.escape(self.host)}(?P<pids>( +\d+)+)  (?P<rest>.*)"
        text = re.sub(row, self.mask_row, text, flags=re.M)
        # Processes that start together come in any order.
        text = re.sub(
            r"(^HOST .*\n)+",
            lambda rows: "".join(sorted(rows[0].splitlines(True))),
            text,
            flags=re.M,
        )
        # The host's name sets the width of its column.
        text = re.sub(r"\bhost +pid\b", "host  pid", text)
        return self.mask_names(text)

    def without_waiting_ranks(self, evidence):
        culprits = [rank for rank in evidence["ranks"] if rank["rank"] in self.culprits]
        return evidence | {"ranks": culprits}

    def mask_object(self, fields):
        masks = {
            "host": lambda host: "HOST" if host == self.host else host,
            "pid": lambda pid: self.pids[str(pid)],
            "ended": lambda time: time and "TIME",
            "stalled_seconds": lambda time: time and "TIME",
            "evidence": self.without_waiting_ranks,
            "summary": self.mask_names,
            "next": self.mask_names,
        }
        return {
            key: masks[key](value) if key in masks else value
            for key, value in fields.items()
            if key not in ("stack", "threads", "stack_problem")
        }


@pytest.mark.parametrize("name", CAPTURES)
def test_capture(bench, name):
    # A busy machine now and then lets a rank's end overtake another's call. That is another job.
    for _ in range(3):
        shutil.rmtree(bench.recording, ignore_errors=True)
        replay(bench, name)
        transcript = ReplayTranscript(bench)
        transcript.why()
        if name in RACES:
            transcript.text = re.sub(RACES[name], "EITHER", transcript.text, flags=re.M)
        if not transcript.changes(f"captures/{name}"):
            break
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
        planted = json.loads(transcript.simulate(f"job{seed}", settings))
        found = [[each["kind"], each["culprits"]] for each in transcript.why()["findings"]]
        # A job that is killed early may be called slow, or not.
        if found != ([planted] if planted else []) and name != "nccl-slow-and-killed-at-once":
            transcript.text += f"WRONG: the right verdict is {json.dumps(planted)} alone\n\n"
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
