"""What rocprofiler-systems has added since 1.2: formats, presets, filters and rocsys."""

import json

import pytest

from mpi_jobs import mpirun
from other_readers import ask_hatchet, ask_rocpd
from profiles import Trace, marking_job
from test_compat_rocprofsys import (
    AVAIL,
    COMPAT,
    PLAIN_NAMES,
    RUN,
    SAMPLE,
    files_in,
    launch,
    profile,
    warnings,
)

TRACE = ["perfetto-trace.pftrace", "perfetto-trace.proto"]
NESTED = """
    def work():
        with region("outer"):
            blip("inner", 3)
    work()
"""
ON_A_THREAD = "    worker = threading.Thread(target=work); worker.start(); worker.join()"


def exported(bench, *flags, tool=RUN, **env):
    result = launch(bench, *flags, "--export-config", tool=tool, **env)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("flags", "files"),
    [
        ("", [*TRACE, "rocpd.db"]),
        ("--output-format rocpd", ["rocpd.db"]),
        ("--output-format proto,txt", [*TRACE, "wall_clock.txt"]),
        ("--output-format pftrace json rocpd", [*TRACE, "rocpd.db", "wall_clock.json"]),
        (
            "-e ROCPROFSYS_FLAT_PROFILE=ON",
            [*TRACE, "rocpd.db", "wall_clock.json", "wall_clock.txt"],
        ),
        ("--preset=profile-only", ["wall_clock.json", "wall_clock.txt"]),
    ],
)
def test_the_formats_chosen_are_written(bench, flags, files):
    result = launch(bench, *flags.split(), "-o", "out", "--", "true", **PLAIN_NAMES)
    assert (warnings(result), files_in(bench.directory / "out")) == ([], ["metadata.json", *files])


def test_rocsys_records_selected_regions_into_rocpd(bench):
    job = marking_job(bench, NESTED + "    blip('outside')")
    flags = ["--selected-regions", "outer", "-e", "ROCPROFSYS_OUTPUT_PATH=out", "--", *job]
    assert warnings(launch(bench, *flags, tool=COMPAT / "bin/rocsys", **PLAIN_NAMES)) == []
    totals = "SELECT name, total_calls FROM top ORDER BY 1"
    assert ask_rocpd(bench.directory / "out/rocpd.db", totals) == [("inner", 3), ("outer", 1)]
    result = launch(bench, "./job", tool=COMPAT / "bin/rocsys")
    assert result.returncode == 1 and "unknown subcommand './job'" in result.stderr


def test_flags_win_over_variables_and_those_over_a_preset(bench):
    def rate(*flags, **env):
        return exported(bench, *flags, **env)["sampling"]["frequency_hz"]["value"]

    assert rate("--preset=balanced") == 50
    assert rate("--preset=balanced", ROCPROFSYS_SAMPLING_FREQ=7) == 7
    assert rate("--cpu", "--preset=balanced", ROCPROFSYS_SAMPLING_FREQ=7) == 100
    assert not exported(bench, "--preset=profile-only", tool=SAMPLE)["sampling"]["enabled"]
    assert not exported(bench, "--preset=trace-hpc", "-P")["profiling"]["flat_profile"]["enabled"]


def test_an_exported_preset_reads_back_and_is_found_in_the_folder(bench):
    flags = ["--preset=trace-hpc", "--gpu=temperature,power", "--rocm=hip,kernel", "--cpu=50"]
    launch(bench, *flags, "--export-config=own/team.json")
    written = json.loads((bench.directory / "own/team.json").read_text())
    assert set(written["domains"]["gpu"]["metrics"]) == {"temp", "power"}
    assert set(written["domains"]["rocm"]["api_domains"]) == {"hip_runtime_api", "kernel_dispatch"}
    assert exported(bench, "--preset=./own/team.json") == written
    env = {"ROCPROFSYS_PRESET_DIR": "own"}
    assert exported(bench, "--preset=team", **env) == written
    assert "| team " in launch(bench, "--list-presets", **env).stdout
    assert "ROCPROFSYS_SAMPLING_FREQ = 50" in launch(bench, "--explain=team", **env).stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--preset=balance -- true", "did you mean balanced?"),
        ("--preset=list.json -- true", "list.json is not a preset in JSON"),
        ("--output-format rocpd -T -- true", "cannot be combined with -T"),
        ("--rank-filter-output 3-1 -- true", "3-1 is not a rank"),
        ("--help=samples", "samples is no topic"),
    ],
)
def test_mistakes_are_named(bench, flags, words):
    (bench.directory / "list.json").write_text("[]")
    result = launch(bench, *flags.split())
    assert result.returncode == 1 and words in result.stderr


def test_help_has_topics_and_avail_has_layouts(bench):
    text = launch(bench, "--help=sampling").stdout
    assert "--sampling-freq" in text and "--preset" not in text
    table = launch(bench, "--list-domains", "--csv", "-r", "^kernel", tool=AVAIL).stdout
    assert table == '"DOMAIN","RECORDED AS"\n"kernel_dispatch","gpu"\n'


def test_ranks_are_filtered_collapsed_and_merged(bench):
    source = "\nfrom mpi4py import MPI\nblip('step', 2)\nMPI.COMM_WORLD.Barrier()"
    flags = ["-FT", "--collapse-processes", "--perfetto-combine-traces", "-o", "out"]
    flags += ["--rank-filter-output", "1,7", "--rank-filter-logs", "2"]
    launcher, *words = mpirun("open_mpi", 3)
    job = marking_job(bench, source)
    result = launch(bench, *words, RUN, *flags, "--", *job, tool=launcher, **PLAIN_NAMES)
    assert [line.partition("OUTPUT: ")[2] for line in warnings(result)] == ["the job has no rank 7"]
    assert "-1." not in result.stderr
    folder = bench.directory / "out"
    assert [name for name in files_in(folder) if not name.endswith(".proto")] == [
        "merged.pftrace",
        "metadata-1.json",
        "perfetto-trace-1.pftrace",
        "rocpd-1.db",
        "wall_clock.json",
        "wall_clock.txt",
    ]
    assert {("step", 6), ("MPI_Barrier", 3)} <= set(profile(folder / "wall_clock.json"))
    assert len(Trace(folder / "merged.pftrace").named("step")) == 6


def test_components_of_processes_and_the_nested_form(bench):
    job = marking_job(bench, NESTED + "    held = b'x' * 10**8; burn(0.3); time.sleep(0.3)")
    env = PLAIN_NAMES | {"ROCPROFSYS_TIMEMORY_COMPONENTS": "peak_rss,cpu_clock,trip_count"}
    assert warnings(launch(bench, "-P", "-o", "out", "--", *job, **env)) == []

    def tops(name):
        text = (bench.directory / f"out/{name}.json").read_text()
        return json.loads(text)["timemory"][name]["graph"][0][0]["children"]

    def sums(nodes):
        return [node["node"]["inclusive"]["stats"]["sum"] for node in nodes]

    assert 100 < sums(tops("peak_rss"))[0] < 200
    assert sums(tops("cpu_clock"))[0] > 0.2
    assert sums(tops("trip_count")[0]["children"][0]["children"]) == [3]


def test_hatchet_reads_a_profile(bench):
    launch(bench, "-P", "-o", "out", "--", *marking_job(bench, NESTED + ON_A_THREAD), **PLAIN_NAMES)
    expression = "int(rows[rows.name == 'inner']['count'].sum())"
    assert ask_hatchet("from_timemory", bench.directory / "out/wall_clock.json", expression) == 6
