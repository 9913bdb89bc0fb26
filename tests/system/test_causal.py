"""Causal profiling. How exact its predictions are depends on a quiet machine, and so is for
benchmarks/causal.py to check."""

import json
import re

import pytest

from harness import BUILD, execute
from test_runtimes import THREADS_JOB, site

CAUSAL = BUILD / "lib/ringside/compat/bin/rocprof-sys-causal"


def experiments(coz):
    """The fields of each experiment with those of its progress point."""
    records = [
        dict(field.split("=") for field in line.split("\t")[1:]) for line in coz.splitlines()
    ]
    return [first | second for first, second in zip(records[::2], records[1::2], strict=True)]


def test_a_line_is_tried_with_its_callees_and_has_the_gain_that_coz_would_compute(bench):
    line = site("threads_job.cc", "the long line")
    options = ["--causal", "line", "--causal-only", f"source:{line}$", "--speedups", "100"]
    bench.record([THREADS_JOB, "steps", 120], *options)
    [point] = bench.report()["causal"]["points"]
    [place] = point["places"]
    assert (point["name"], place["name"], place["function"]) == ("step", line, "long_part")
    assert [gain["speedup"] for gain in place["gains"]] == [1]
    assert f"{line} in long_part" in bench.output("report")

    made = experiments(bench.export("coz").read_text())
    assert {each["speedup"] for each in made} == {"0.00", "1.00"}
    assert all(each["selected"].endswith(line) and int(each["delta"]) > 0 for each in made)
    assert all(int(each["selected-samples"]) > 0 for each in made)

    def period(speedup):
        own = [each for each in made if each["speedup"] == speedup]
        return sum(int(each["duration"]) for each in own) / sum(int(each["delta"]) for each in own)

    assert place["gains"][0]["gain"] == pytest.approx(1 - period("1.00") / period("0.00"), abs=1e-3)


def test_other_threads_pause_while_the_chosen_code_runs(bench):
    options = ["--causal", "function", "--causal-only", "function:long_part", "--whole-run"]
    pauses = int(bench.record([THREADS_JOB, "beside"], *options, "--speedups", "100"))
    usual = int(bench.record([THREADS_JOB, "beside"], *options, "--speedups", "0"))
    assert pauses > usual + 10
    [point] = bench.report()["causal"]["points"]
    assert (point["name"], point["places"][0]["experiments"]) == ("the whole run", 2)


@pytest.mark.parametrize(
    ("job", "options", "problem"),
    [
        ("unmarked", [], "no progress point"),
        ("steps", ["--causal-only", "function:nothing"], "no sample was in the scope"),
    ],
)
def test_the_report_says_why_there_is_no_profile(bench, job, options, problem):
    bench.record([THREADS_JOB, job, 15], "--causal", "function", *options)
    assert f"No causal profile: {problem}" in bench.output("report")
    result = execute(BUILD / "bin/ringside", "export", bench.recording, "--format", "coz")
    assert result.returncode == 2 and problem in result.stderr


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (["--causal-only", "main"], "main does not begin with function:, source: or module:"),
        (["--causal-without", "function:("], "( is not a regular expression"),
        (["--speedups", "120"], "120 is not a number of percent"),
        (["--without", "running"], "--causal needs the category running"),
    ],
)
def test_bad_options_are_refused(bench, options, error):
    result = bench.run(["true"], "--causal", "line", *options)
    assert result.returncode != 0 and error in result.stderr


def test_rocprof_sys_causal_runs_each_combination_and_writes_its_files(bench):
    def run(*flags):
        command = [CAUSAL, "-e", "-o", "e2e", *flags, "--", THREADS_JOB, "unmarked", 15]
        result = execute(*command, env={"ROCPROFSYS_OUTPUT_PATH": "out"}, cwd=bench.directory)
        assert result.returncode == 0 and "ignored" not in result.stderr, result.stderr
        made = experiments((bench.directory / "out/causal/e2e.coz").read_text())
        return sorted((each["selected"], each["speedup"]) for each in made)

    assert run("-m", "func", "-s", "0", "50", "-F", "long_part", "short_part", "-FE", "main") == [
        (name, speedup) for name in ("long_part", "short_part") for speedup in ("0.00", "0.50")
    ]
    folder = bench.directory / "out/causal"
    [record] = json.loads((folder / "e2e.json").read_text())["rocprofsys"]["causal"]["records"]
    assert sorted(each["virtual_speedup"] for each in record["experiments"]) == [0, 0, 50, 50]
    assert re.search(
        r'"causal":\{"points":\[\{"name":"the whole', (folder / "e2e.html").read_text()
    )
    assert run("--reset", "-s", "25", "-F", "long_part") == [("long_part", "0.25")]
