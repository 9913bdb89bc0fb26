"""The settings of `ringside run`: as flags, as variables and in a file."""

import socket

import pytest

from harness import RINGSIDE, ROOT, execute
from profiles import counts, marking_job

SHOW_OUTPUT = ["sh", "-c", 'basename "$RINGSIDE_OUTPUT"']


def run(bench, *options, job=SHOW_OUTPUT, **variables):
    return execute(RINGSIDE, "run", *options, "--", *job, env=variables, cwd=bench.directory)


def test_a_flag_wins_over_a_variable_and_that_over_the_file(bench):
    own = bench.directory / "ringside/config"
    own.parent.mkdir()
    own.write_text("output = own\n")
    (bench.directory / "named").write_text("output = from-file\n")
    home = {"XDG_CONFIG_HOME": bench.directory}
    assert run(bench, **home).stdout == "own\n"
    assert run(bench, "--config", "named", **home).stdout == "from-file\n"
    assert run(bench, RINGSIDE_CONFIG="named", **home).stdout == "from-file\n"
    assert run(bench, "--config", "named", RINGSIDE_OUTPUT="variable").stdout == "variable\n"
    assert run(bench, "-o", "flag", RINGSIDE_OUTPUT="variable", **home).stdout == "flag\n"


@pytest.mark.parametrize(
    "text",
    [
        "output = recording\nsample = true\nsample-rate = 50\nwithout = running,python\n",
        "\ufeff# Ours\r\n\r\nOUTPUT=recording\r\n  Sample = ON\r\nsample_rate = 50  # hertz\r\nWithout = Running, Python",
        "RINGSIDE_OUTPUT = 'recording' # here\n--sample = 1\nRINGSIDE_SAMPLE_RATE=\"50\"\nwithout=running,python\ntrace = off\n",
        "# Ours\routput = recording\rexport RINGSIDE_SAMPLE=1\rsample-rate = 50\rwithout = running\r",
    ],
)
def test_a_file_as_people_save_it(bench, text):
    (bench.directory / "settings").write_bytes(text.encode())
    assert run(bench, "--config", "settings").stderr == ""
    report = bench.report()
    assert (report["sample_rate"], report["sample_clock"]) == (50, "none")


@pytest.mark.parametrize(
    ("options", "variables", "text", "message"),
    [
        (["--sampel-rate=5"], {}, "", "did you mean --sample-rate?"),
        (["--stal-after", "5"], {}, "", "did you mean --stall-after?"),
        (["--without", "nvtx,netwrok"], {}, "", "did you mean network?"),
        (["--counters", "cycels"], {}, "", "did you mean cycles?"),
        (["--repeat", "3"], {}, "", "--repeat needs --duration"),
        (["--windows", "1:2,3"], {}, "", "3 is not DELAY:DURATION[:REPEAT]"),
        (["--windows", "1:2", "--delay", "1"], {}, "", "--windows takes the place of --delay"),
        (
            [],
            {"RINGSIDE_SAMPLE_RATE": "fast"},
            "",
            "RINGSIDE_SAMPLE_RATE: --sample-rate: fast is not a number",
        ),
        ([], {"RINGSIDE_SAMPLE": "maybe"}, "", "RINGSIDE_SAMPLE: "),
        ([], {}, "\nsmaple = on", "settings:2: no setting is called smaple; did you mean sample?"),
        ([], {}, "delay = -1", "settings:1: --delay: -1 is not a number"),
        ([], {}, "sample", "settings:1: expected NAME = VALUE"),
        ([], {}, "s\0a\0", "settings is not UTF-8 text"),
        pytest.param([], {}, "#" * (2 << 20), "larger than 1 MiB", id="large"),
    ],
)
def test_a_wrong_setting_is_refused_before_the_job_starts(bench, options, variables, text, message):
    (bench.directory / "settings").write_text(text)
    result = run(bench, "--config", "settings", *options, **variables)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def test_a_misspelt_variable_or_command_gets_a_suggestion(bench):
    result = run(bench, RINGSIDE_SAMPLE_RAET="5", RINGSIDE_OUR_OWN="1")
    assert (result.returncode, result.stderr) == (
        0,
        "ringside: RINGSIDE_SAMPLE_RAET is no setting, and is ignored; did you mean RINGSIDE_SAMPLE_RATE?\n",
    )
    assert "did you mean report?" in execute(RINGSIDE, "reprot").stderr
    assert "did you mean why?" in execute(RINGSIDE, "wy", "run").stderr


def test_a_flag_that_will_not_work_gets_a_warning_and_the_job_runs(bench):
    for options, warning in (
        (["--sample-rate", "9"], "--sample-rate has no effect without --sample"),
        (
            ["-o", "5%-%job%-%hostname%"],
            "%hostname% in 5%-%job%-%hostname% stays as it is; %job%, %host%, %rank% and %pid% are filled in",
        ),
    ):
        result = run(bench, *options)
        assert (result.returncode, result.stderr) == (0, f"ringside: {warning}\n")
    assert run(bench, "--sample-rate", "9", RINGSIDE_SAMPLE="on").stderr == ""
    assert run(bench, RINGSIDE_SAMPLE_RATE="9").stderr == ""
    assert "Is a directory" in run(bench, "--config", ".").stderr


def test_the_output_path_has_placeholders(bench):
    job = ["sh", "-c", 'basename "$RINGSIDE_OUTPUT"; echo $PPID']
    name, pid = run(
        bench, "-o", "%job%-%host%-%rank%-%pid%-100%", job=job, SLURM_JOB_ID=77, SLURM_PROCID=3
    ).stdout.split()
    assert name == f"77-{socket.gethostname()}-3-{pid}-100%"
    assert (bench.directory / name / "format").exists()


def test_only_the_chosen_categories_are_recorded(bench):
    job = marking_job(
        bench, "\nblip('one')\ntime.sleep(0.4)\nprint('NCCL_PROFILER_PLUGIN' in os.environ)"
    )
    assert bench.record(job, "--only", "regions") == "False\n"
    assert (counts(bench.report()["regions"]), bench.report()["metrics"]) == ({"one": 1}, [])
    assert bench.record(job, "--without", "regions") == "True\n"
    assert bench.report()["regions"]["flat"] == [] != bench.report()["metrics"]


@pytest.mark.parametrize(("repeat", "windows"), [("1", {0}), ("2", {0, 1}), ("0", {0, 1, 2})])
def test_only_the_time_windows_are_recorded(bench, repeat, windows):
    job = marking_job(bench, "\nfor _ in range(240):\n    blip('tick')\n    time.sleep(0.01)")
    bench.record(job, "--sample", "--delay", "0.6", "--duration", "0.2", "--repeat", repeat)
    for statement in ("SELECT begin_ns FROM regions", "SELECT end_ns FROM samples"):
        times = [time for (time,) in bench.query(statement)]
        assert all(time % 800_000_000 >= 600_000_000 for time in times)
        assert {time // 800_000_000 for time in times} - set(range(3, 99)) == windows


def test_windows_follow_each_other_and_samples_can_have_their_own(bench):
    job = marking_job(bench, "\nfor _ in range(150):\n    blip('tick')\n    time.sleep(0.01)")
    bench.record(job, "--sample", "--windows", "0.6:0.2,0.1:0.1:2", "--sample-windows", "1.2:0")
    tenths = {time // 10**8 for (time,) in bench.query("SELECT begin_ns FROM regions")}
    assert {9, 11} <= tenths <= {6, 7, 9, 11}
    assert bench.query("SELECT MIN(end_ns) >= 1.2e9 FROM samples") == [(1,)]


def test_the_reference_page_is_the_programs_own_table():
    assert execute(RINGSIDE, "settings").stdout in (ROOT / "docs/settings.md").read_text()
