"""The shims that stand in for rocprofiler-systems, from a prefix that was installed and moved."""

import json
import os
import re
import signal

import pytest

from harness import BUILD, RINGSIDE, eventually, execute, first_finding, succeed
from profiles import Trace, marking_job

COMPAT = BUILD / "lib/ringside/compat"
RUN, SAMPLE, AVAIL = (COMPAT / f"bin/rocprof-sys-{name}" for name in ("run", "sample", "avail"))
PLAIN_NAMES = {"ROCPROFSYS_TIME_OUTPUT": "OFF", "ROCPROFSYS_USE_PID": "OFF"}

PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(consumer C)
find_package(rocprofiler-systems REQUIRED COMPONENTS user)
add_executable(consumer consumer.c)
target_link_libraries(consumer PRIVATE rocprofiler-systems::rocprofiler-systems)
add_executable(instrumented instrumented.c)
target_compile_options(instrumented PRIVATE -finstrument-functions)
set_target_properties(instrumented PROPERTIES ENABLE_EXPORTS ON)
"""
CONSUMER = r"""
#include <rocprofiler-systems/causal.h>
#include <rocprofiler-systems/user.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static rocprofsys_user_callbacks_t former;

static int annotating_push(const char* name) {
  int32_t answer = -42;
  rocprofsys_annotation_t notes[] = {{"answer", ROCPROFSYS_INT32, &answer},
                                     {"text", ROCPROFSYS_STRING, "words"}};
  return former.push_annotated_region ? former.push_annotated_region(name, notes, 2) : 1;
}

static void blip(const char* name) {
  rocprofsys_user_push_region(name);
  rocprofsys_user_pop_region(name);
}

int main(void) {
  const int status = rocprofsys_user_push_region("outer");
  for (int step = 0; step < 3; ++step) blip("step");
  rocprofsys_user_stop_trace();
  blip("stopped");
  rocprofsys_user_start_trace();
  ROCPROFSYS_CAUSAL_PROGRESS_NAMED("progress")
  rocprofsys_user_push_region("overlapping");
  rocprofsys_user_pop_region("outer");
  rocprofsys_user_pop_region("overlapping");
  if (fork() == 0) blip("child"), exit(0);
  wait(NULL);
  rocprofsys_user_callbacks_t own = ROCPROFSYS_USER_CALLBACKS_INIT;
  own.push_region = annotating_push;
  rocprofsys_user_configure(ROCPROFSYS_USER_UNION_CONFIG, own, &former);
  blip("annotated");
  printf("%d\n", status);
  return 3;
}
"""
INSTRUMENTED = "void inner(void) {}\nint main(void) { inner(); inner(); }\n"


def launch(bench, *words, tool=RUN, **env):
    return execute(tool, *words, cwd=bench.directory, env={"HOME": bench.directory} | env)


def warnings(result):
    return [
        line.removeprefix("ringside: ")
        for line in result.stderr.splitlines()
        if not line.startswith(("ringside: wrote ", "ringside: the recording"))
    ]


def files_in(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_file())


def profile(path):
    """Each row's label, without its thread, and count."""
    (component,) = json.loads(path.read_text())["timemory"].values()
    rows = component["ranks"][0]["graph"]
    return [(row["prefix"].partition(">>> ")[2], row["entry"]["laps"]) for row in rows]


def settings_with(bench, **env):
    result = launch(bench, "-S", tool=AVAIL, **env)
    assert (result.returncode, result.stderr) == (0, "")
    return dict(re.findall(r"\| ROCPROFSYS_(\w+) +\| (.*?) *\|", result.stdout))


def test_a_project_builds_unchanged_against_a_moved_prefix_and_is_recorded(bench, prefix):
    here = bench.directory
    compat = prefix / "lib/ringside/compat"
    (here / "CMakeLists.txt").write_text(PROJECT)
    (here / "consumer.c").write_text(CONSUMER)
    (here / "instrumented.c").write_text(INSTRUMENTED)
    succeed("cmake", "-B", "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={compat}", cwd=here)
    succeed("cmake", "--build", "build", cwd=here)
    alone = execute(here / "build/consumer")
    assert (alone.returncode, alone.stdout, alone.stderr) == (3, "1\n", "")

    run = compat / "bin/rocprof-sys-run"
    result = launch(bench, "-PT", "--", "build/consumer", tool=run, **PLAIN_NAMES)
    assert (result.returncode, result.stdout, warnings(result)) == (3, "0\n", [])
    folder = here / "rocprofsys-consumer-output"
    assert files_in(folder) == [
        "metadata.json",
        "perfetto-trace.pftrace",
        "perfetto-trace.proto",
        "rocpd.db",
        "wall_clock.json",
        "wall_clock.txt",
    ]
    rows = profile(folder / "wall_clock.json")
    assert rows[:6] == [
        ("consumer", 1),
        ("|_outer", 1),
        ("  |_step", 3),
        ("  |_overlapping", 1),
        ("|_overlapping", 1),
        ("|_annotated", 1),
    ]
    assert rows[-1][0].endswith("child")
    assert re.search(r"\|0>>>   \|_step +\| +3 \| +2 \|", (folder / "wall_clock.txt").read_text())
    trace = Trace(folder / "perfetto-trace.proto")
    assert trace.named("annotated")[0].arguments == {"answer": -42, "text": "words"}
    assert "progress" in [mark.name for mark in trace.instants]
    assert trace.named("child")[0].track != trace.named("outer")[0].track

    launch(bench, "-F", "-o", "flat", "--", "build/instrumented", tool=run, **PLAIN_NAMES)
    assert profile(here / "flat/wall_clock.json") == [
        ("instrumented", 1),
        ("main", 1),
        ("inner", 2),
    ]

    run = [prefix / "bin/ringside", "run", "-o", bench.recording, "--"]
    assert execute(*run, here / "build/consumer").stdout == "0\n"
    assert bench.query("SELECT COUNT(*) FROM regions WHERE name = 'step'") == [(3,)]


def test_the_usual_place_has_the_program_the_time_and_the_pid(bench):
    result = launch(bench, "sh", "-c", "echo $$")
    (folder,) = (bench.directory / "rocprofsys-sh-output").glob("2???-??-??_??.??")
    pid = int(result.stdout)
    assert files_in(folder) == [
        f"metadata-{pid}.json",
        f"perfetto-trace-{pid}.pftrace",
        f"perfetto-trace-{pid}.proto",
        f"rocpd-{pid}.db",
    ]


def test_samples_give_profiles_of_their_own(bench):
    job = marking_job(bench, "\nburn(0.3)")
    launch(bench, "-P", "-f", 500, "-o", "out", "%tag%/", "--", *job, tool=SAMPLE, **PLAIN_NAMES)
    rows = profile(bench.directory / f"out/{os.path.basename(job[0])}/sampling_cpu_clock.json")
    assert any(label.endswith("|_burn (marking.py)") for label, _ in rows)


def test_each_rank_has_its_own_files_and_all_share_a_recording(bench):
    for rank in range(2):
        job = marking_job(bench, f"\nblip('of {rank}')")
        env = PLAIN_NAMES | {"PMI_RANK": rank, "PMI_SIZE": 2}
        assert warnings(launch(bench, "-o", "out", "--", *job, **env)) == []
    for rank in range(2):
        trace = Trace(bench.directory / f"out/perfetto-trace-{rank}.proto")
        assert [piece.name for piece in trace.slices if "of " in piece.name] == [f"of {rank}"]
    (bench.recording,) = (bench.directory / "out").glob("ringside-*")
    assert len(bench.folders()) == 2


def test_workers_that_inherit_one_rank_have_their_own_files(bench):
    env = PLAIN_NAMES | {"SLURM_PROCID": 1, "SLURM_NTASKS": 2, "HOME": bench.directory}
    command = [RUN, "-o", "out", "--", "sh", "-c", "echo; read line"]
    runs = [bench.spawn(command, env=env, stdin=-1) for _ in range(3)]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        run.stdin.close()
    for run in runs:
        run.wait(60)
    assert len(list(bench.directory.glob("out/perfetto-trace-1*.proto"))) == 3


def test_a_hung_job_is_diagnosed_and_leaves_a_trace_when_it_is_killed(bench):
    job = bench.script("Communicator(load(5), 0, 2, 77).get_stuck(); print(); hang()")
    env = PLAIN_NAMES | {"HOME": bench.directory, "RINGSIDE_OUTPUT": bench.recording}
    run = bench.spawn([RUN, "-o", "out", "--", *job], env=env | {"RINGSIDE_STALL_AFTER": 1})
    run.stdout.readline()
    assert first_finding(bench.wait_for_finding()) is not None
    os.killpg(run.pid, signal.SIGKILL)
    eventually((bench.directory / "out/metadata.json").exists)
    names = [piece.name for piece in Trace(bench.directory / "out/perfetto-trace.proto").slices]
    assert any("AllReduce" in name for name in names)


def test_settings_become_ringsides_flags(bench):
    (bench.directory / ".rocprof-sys.cfg").write_text(
        "ROCPROFSYS_SAMPLING_FREQ = 7\nROCPROFSYS_TRACE_DELAY = 7\nROCPROFSYS_USE_MPIP = OFF\n"
    )
    flags = ["-v", 1, "--cputime", 50, "--periods", "0.05:0.75:3", "-C", "perf::PAGE-FAULTS", "-c"]
    result = launch(bench, *flags, "--", "true", ROCPROFSYS_TRACE_DELAY=4, ROCPROFSYS_VERBOSE=0)
    assert result.returncode == 0
    assert {
        "--counters=page-faults",
        "--without=blocked,cpu-frequency,mpi",
        "--windows=4:0:1,0.05:0.8:3",
        "--sample-rate=50",
    } <= set(warnings(result)[0].split())


def test_what_has_no_equivalent_is_named(bench):
    (bench.directory / "old.cfg").write_text("ROCPROFSYS_USE_UCX=ON\nROCPROFSYS_USE_SHMEM=OFF")
    flags = ["-c", "old.cfg", "gone.cfg", "--new", "x", "-C", "PAPI_L1_DCM"]
    env = {"ROCPROFSYS_PROFLE": 1, "ROCPROFSYS_TIMEMORY_COMPONENTS": "wall_clock,cpu_util"}
    result = launch(bench, *flags, "--", "echo", "ran", **env)
    assert (result.returncode, result.stdout) == (0, "ran\n")
    named = ["--new", "gone.cfg", "did you mean ROCPROFSYS_PROFILE?"]
    named += ["old.cfg:1: ROCPROFSYS_USE_UCX=ON"]
    named += ["cpu_util", "PAPI_L1_DCM"]
    for name, line in zip(named, warnings(result), strict=True):
        assert name in line


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.cfg", "$on = ON\nROCPROFSYS_PROFILE = $on # all\nROCPROFSYS_OUTPUT_PATH = $env:P/b c"),
        ("a.cfg", '\ufeff\r\nrocprofsys_profile=true\r\n\r\nRocprofsys_Output_Path="a/b c"\r\n'),
        (
            "a.JSON",
            '\ufeff{"rocprofiler-systems": {"settings": {\r\n"rocprofsys_profile": {"value": true},'
            '"ROCPROFSYS_OUTPUT_PATH": {"value": "a/b c"}}}}',
        ),
        (
            "a.xml",
            "\ufeff<timemory_xml><settings>\r\n<ROCPROFSYS_PROFILE><value>1</value>"
            "</ROCPROFSYS_PROFILE><rocprofsys_output_path><value>a/b c</value>"
            "</rocprofsys_output_path></settings></timemory_xml>",
        ),
    ],
)
def test_a_file_as_people_save_it(bench, name, text):
    (bench.directory / name).write_bytes(text.encode())
    expected = settings_with(bench) | {"CONFIG_FILE": name, "PROFILE": "true"}
    expected["OUTPUT_PATH"] = "a/b c"
    assert settings_with(bench, ROCPROFSYS_CONFIG_FILE=name, P="a") == expected


def test_generated_files_read_back_and_are_not_written_over(bench):
    env = {"ROCPROFSYS_SAMPLING_FREQ": "12.5", "ROCPROFSYS_OUTPUT_PREFIX": "<a> #1"}
    generate = ["-G", "made", "-F", "txt", "json", "xml"]
    assert launch(bench, *generate, tool=AVAIL, **env).returncode == 0
    expected = settings_with(bench, **env)
    for name in ("made.cfg", "made.json", "made.xml"):
        assert settings_with(bench, ROCPROFSYS_CONFIG_FILE=name) == expected | {"CONFIG_FILE": name}
    assert "made.json exists" in launch(bench, *generate, tool=AVAIL).stderr


@pytest.mark.parametrize(
    ("flags", "text", "words"),
    [
        ("-P", "", "a command is needed"),
        ("-f fast -- true", "", "-f: ROCPROFSYS_SAMPLING_FREQ: fast is not a number"),
        ("--periods 1:x -- true", "", "1:x is not DELAY:DURATION"),
        ("-l srun -- true", "", "no word of the command matches srun"),
        ("-c a.cfg -- true", "\nROCPROFSYS_TRACE = maybe", "a.cfg:2: ROCPROFSYS_TRACE: maybe"),
        ("-c a.json -- true", "{", "a.json is not JSON"),
        ("-c a.xml -- true", "<a/>", "a.xml has no <settings>"),
    ],
)
def test_errors_name_their_cause(bench, flags, text, words):
    for extension in ("cfg", "json", "xml"):
        (bench.directory / f"a.{extension}").write_text(text)
    result = launch(bench, *flags.split())
    assert result.returncode == 1 and words in result.stderr


def test_avail_lists_only_counters_and_categories_that_ringside_takes(bench):
    known = execute(RINGSIDE, "settings").stdout
    table = launch(bench, "-H", "--list-categories", "-r", "~^(host|user)$", tool=AVAIL).stdout
    ours = {word for cell in re.findall(r"\| ([a-z -]+?) *\|\n", table) for word in cell.split()}
    assert {"cycles", "gpu"} <= ours
    assert {word for word in ours if word not in known} == set()


@pytest.mark.parametrize("in_file", [False, True])
def test_ringsides_own_settings_beat_defaults_and_lose_to_flags_aloud(bench, in_file):
    own = {"RINGSIDE_WITHOUT": "regions, nvtx", "RINGSIDE_SAMPLE_RATE": 50}
    own |= {"RINGSIDE_OUTPUT": bench.recording, "RINGSIDE_ON_EXIT": "cp -r rocprofsys-* saved"}
    place = "RINGSIDE_SAMPLE_RATE"
    if in_file:
        (bench.directory / "own").write_text("".join(f"{k} = {v}\n" for k, v in own.items()))
        own, place = {"RINGSIDE_CONFIG": "own"}, "own:2"
    job = marking_job(bench, "\nblip('one')\ntime.sleep(0.2)")
    assert warnings(launch(bench, "--", *job, tool=SAMPLE, **own)) == []
    assert (bench.report()["regions"]["flat"], bench.report()["sample_rate"]) == ([], 50)
    assert list(bench.directory.glob("saved/*/perfetto-trace-*.proto"))
    assert warnings(launch(bench, "-f", "70", "--", *job, tool=SAMPLE, **own)) == [
        f"{place} is ignored, since these settings give --sample-rate=70"
    ]
    assert round(bench.report()["sample_rate"]) == 70


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        (
            ["-f", "9"],
            "-f: ROCPROFSYS_SAMPLING_FREQ: no effect while ROCPROFSYS_USE_SAMPLING is off",
        ),
        (["-P", "--trace-file", "t"], "PERFETTO_FILE: no effect while ROCPROFSYS_TRACE is off"),
        (["-o", "%tag%%rank%-%p_%r", "%rnak%"], "%rnak% is no key; did you mean %rank%?"),
        (["-o", "out/%rnak%"], "%rnak% is no key; did you mean %rank%?"),
    ],
)
def test_what_would_have_no_effect_is_named(bench, flags, warning):
    [said] = warnings(launch(bench, *flags, "--", "true"))
    assert said.endswith(warning)


@pytest.mark.parametrize(
    ("command", "status"), [("no-such-program", 127), ("./absent", 127), ("/", 126)]
)
def test_a_command_that_cannot_start_leaves_no_files(bench, command, status):
    result = launch(bench, "-o", "out", "--", command)
    assert (result.returncode, list(bench.directory.glob("out"))) == (status, [])
    assert result.stderr.startswith(f"ringside: cannot run {command}: ")


@pytest.mark.parametrize(("entry", "status"), [("", 127), (":", 0), (":.", 0)])
def test_a_program_in_the_working_directory_is_recorded_only_if_path_has_it(bench, entry, status):
    (bench.directory / "solver").symlink_to("/bin/true")
    result = launch(bench, "-o", "out", "--", "solver", PATH="/usr/bin:/bin" + entry)
    assert (result.returncode, (bench.directory / "out").exists()) == (status, status == 0)


def test_the_command_shown_can_be_pasted(bench):
    job = ["printf", "%s|", "it's", "a b", "$HOME", ""]
    result = launch(bench, "-v", "1", "--", *job)
    pasted = execute("sh", "-c", warnings(result)[0], cwd=bench.directory)
    assert pasted.stdout == result.stdout == "it's|a b|$HOME||"
