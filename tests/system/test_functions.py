"""Tracing of native functions, in an optimised program that knows nothing of it."""

import json
import os
import platform
import resource
import signal
import subprocess
import sys

import pytest

from harness import BUILD, RINGSIDE, agent_of, eventually, execute, succeed
from mpi_jobs import KILL, mpirun
from profiles import Trace, by_name, call_paths, counts, folded

JOB = BUILD / "bin/standin-traced-job"
LIBRARY = BUILD / "lib/libstandin-traced.so"

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


def traced(bench, *arguments, options):
    """The regions of a run that prints what it does untraced, and what Ringside says of it."""
    result = bench.run([JOB, *arguments], *options)
    assert (result.returncode, result.stdout) == (0, succeed(JOB, *arguments)), result.stderr
    return bench.report()["regions"], result.stderr


def test_calls_end_by_tail_call_exception_longjmp_fork_fiber_and_thread_exit(bench):
    regions, _ = traced(
        bench, "leave", options=["--functions", ".", "--skip-functions", "^main$|_in_odd|^run_"]
    )
    expected = {
        "tail_calls leaf": 1,
        "catches cleans_up throws": 1,
        "catches leaf": 1,
        "sets_jump is_jumped_over jumps": 1,
        "sets_jump calls_twice leaf": 2,
        # The child's call is its own, outside those that it inherited.
        "forks leaf": 1,
        "leaf": 1,
        "runs_thread cleans_up exits_thread": 3,
    }
    assert {path: call_paths(regions).get(path) for path in expected} == expected
    calls = by_name(regions["flat"])
    assert [calls[name]["count"] for name in ("resumes", "runs_fiber", "yields")] == [6, 1, 5]
    assert not [name for name, call in calls.items() if call["unfinished"]]
    assert {call["category"] for call in calls.values()} == {"functions"}
    assert len(Trace(bench.export("perfetto")).named("leaf")) == 6


@pytest.mark.parametrize("unwinder", ["libgcc_s.so.1", "libunwind.so.1", "libunwind.so.8"])
def test_exceptions_pass_with_each_unwinder(bench, unwinder):
    env = {"LD_PRELOAD": unwinder}
    if execute("true", env=env).stderr:
        pytest.skip(f"{unwinder} is not installed")
    assert (
        bench.record([JOB, "throw"], "--functions", "^(catches|cleans|throws)", env=env) == "14\n"
    )
    paths = call_paths(bench.report()["regions"])
    assert (paths["catches cleans_up throws"], paths["catches_at_once throws"]) == (1, 1)


def test_first_instructions_move_or_the_function_is_left_alone_and_named(bench):
    chosen = "^(begins_with|mixes|loops_at_start|is_short|asks_for_caller|opens|_start)"
    regions, errors = traced(bench, "begin", options=["--functions", chosen])
    assert call_paths(regions) == {
        "mixes": 1,
        "begins_with_branch": 2,
        "begins_with_load": 1,
        "begins_with_call": 1,
        "begins_with_call begins_with_load": 1,
        "begins_with_indirect_call": 1,
        "begins_with_indirect_call begins_with_load": 1,
    }
    obstacles = {
        "_start": "it is not called like a function",
        "asks_for_caller": "it depends on its return address",
        "opens": "it depends on its return address",
        "is_short": "it is shorter than a jump",
        "loops_at_start": "a jump leads into its first instructions",
    }
    assert set(errors.splitlines()) == {
        f"ringside: {name} in {JOB.name} is not traced: {why}" for name, why in obstacles.items()
    }
    listed = json.loads(succeed(RINGSIDE, "functions", JOB, "--functions", chosen, "--json"))
    assert {
        each["name"]: each["obstacle"] for each in listed["functions"] if each["obstacle"]
    } == obstacles


def test_counts_stay_exact_when_the_buffer_is_full(bench):
    options = ["--functions", "^(leaf|calls_twice|runs_thread)$", "--buffer-size", "1"]
    regions, _ = traced(bench, "threads", "500000", options=options)
    assert counts(regions) == {"runs_thread": 3, "calls_twice": 1_500_000, "leaf": 3_000_000}
    calls = by_name(regions["flat"])
    assert 0 < calls["leaf"]["untimed"] < 3_000_000
    # A long call is timed even if it began when there was no room.
    assert calls["runs_thread"]["untimed"] == 0
    assert "calls were counted but not timed" in bench.output("report")


def test_calls_too_deep_to_time_are_counted(bench):
    regions, _ = traced(bench, "deep", "5000", options=["--functions", "^descends$"])
    assert [(call["count"], call["untimed"]) for call in regions["flat"]] == [(5000, 904)]


def test_calls_of_signal_handlers_that_interrupt_the_tracer_are_counted(bench):
    output = bench.record(
        [JOB, "signals"], "--functions", "^(leaf|handles|counts_signal)$", "--buffer-size", "1"
    )
    calls, signals = map(int, output.split())
    expected = {"leaf": calls, "handles": signals, "counts_signal": signals}
    assert counts(bench.report()["regions"]) == expected


def test_a_library_is_traced_each_time_it_is_opened_and_before_its_constructors(bench):
    regions, _ = traced(
        bench, "library", LIBRARY, options=["--functions-in", r"traced_library\.cc$"]
    )
    assert call_paths(regions) == {
        "library_start": 2,
        "library_start library_work": 2,
        "library_entry": 2,
        "library_entry library_work": 6,
    }


def test_a_library_that_is_opened_again_and_again_takes_no_more_memory(bench):
    regions, _ = traced(bench, "reload", LIBRARY, options=["--functions", "^library_entry"])
    assert counts(regions) == {"library_entry": 202}


@pytest.mark.parametrize("flags", [[], ["-O2", "-D_FORTIFY_SOURCE=2"]], ids=["plain", "fortified"])
def test_templates_and_parallel_regions_of_cxx_have_their_own_names(bench, flags):
    source = """
        #include <csetjmp>
        volatile int sink;
        sigjmp_buf target;
        template <class T> [[gnu::noipa]] const T* solve_one(T) { sink = 1; return nullptr; }
        [[gnu::noipa]] void solve_fails() { siglongjmp(target, 1); }
        [[gnu::noipa]] void solve() {
          #pragma omp parallel num_threads(2)
          sink = solve_one(2u) == nullptr;
        }
        [[gnu::noipa]] void deeper() { volatile char room[99]; solve(); room[0] = 0; }
        int main() { if (!sigsetjmp(target, 1)) solve_fails(); deeper(); }
    """
    program = bench.directory / "job"
    succeed("g++", "-fopenmp", *flags, "-xc++", "-", "-o", program, input=source)
    bench.record([program], "--functions", "^solve")
    assert call_paths(bench.report()["regions"]) == {
        "solve_fails": 1,
        "solve": 1,
        "solve solve._omp_fn.0": 1,
        "solve solve._omp_fn.0 solve_one<unsigned int>": 1,
        "solve._omp_fn.0": 1,
        "solve._omp_fn.0 solve_one<unsigned int>": 1,
    }


def test_functions_are_chosen_by_size_callee_and_module():
    def chosen(*options):
        return json.loads(succeed(RINGSIDE, "functions", JOB, "--json", *options))["functions"]

    def names(*options):
        return {function["name"] for function in chosen(*options)}

    sizes = {function["name"]: function["instructions"] for function in chosen()}
    assert sizes["begins_with_branch"] == 6
    assert names("--function-size", "7") == {name for name, size in sizes.items() if size >= 7}
    with_loop = names("--loop-function-size", "5")
    assert "loops_at_start" in with_loop and "begins_with_branch" not in with_loop
    assert names("--functions-calling", "^(fork|jumps)$") == {"forks", "is_jumped_over"}
    assert names("--functions", "^leaf$", "--modules", "traced-job$") == {"leaf"}
    assert not names("--functions", "^leaf$", "--modules", "libother")
    assert not names("--functions", "^leaf$", "--skip-modules", r"traced_job\.cc")


def test_of_a_functions_aliases_the_usual_name_is_shown(bench):
    source = """
        int PMPI_Send(int x) { return x * x + 1000; }
        int MPI_Send(int) __attribute__((weak, alias("PMPI_Send")));
        int ncclSend(int x) { return x * x + 2000; }
        int pncclSend(int) __attribute__((weak, alias("ncclSend")));
    """
    library = bench.directory / "aliases.so"
    succeed("cc", "-shared", "-fPIC", "-xc", "-", "-o", library, input=source)
    listed = succeed(RINGSIDE, "functions", library, "--functions", "Send").split()
    assert {word for word in listed if "Send" in word} == {"MPI_Send", "ncclSend"}


def test_samples_show_the_stacks_that_the_program_has(bench):
    options = [
        "--functions",
        "^(leaf|calls_twice|spins|main)$",
        "--sample",
        "--sample-rate",
        "1000",
    ]
    bench.record([JOB, "spin", "1500000"], *options, "--buffer-size", "1")
    stacks = {stack: time for stack, time in folded(bench).items() if "calls_twice" in stack}
    assert stacks
    for stack in stacks:
        assert stack[stack.index("calls_twice") - 2 :][:2] == ("main", "spins"), stack


def test_a_blocked_job_has_its_stack_and_after_sigkill_its_counts(bench):
    options = ["--functions", "^(leaf|waits|blocks|main)$", "--buffer-size", "1", "--sample"]
    run = bench.start([JOB, "wait", "200000"], *options, env={"RANK": 0, "WORLD_SIZE": 1})
    assert run.stdout.readline() == "blocked\n"

    def has_blocked_sample():
        result = execute(RINGSIDE, "export", bench.recording, "--format", "folded")
        return "main;waits;blocks;" in result.stdout

    eventually(has_blocked_sample)
    pid = next(each["pid"] for each in bench.report()["processes"] if "traced" in each["name"])
    verdict = execute(RINGSIDE, "why", "--pid", pid, "--all", "--json").stdout
    assert 0 < verdict.find('"blocks"') < verdict.find('"waits"') < verdict.find('"main"')
    assert "libringside-functions" not in verdict
    os.kill(pid, signal.SIGKILL)
    run.wait()
    calls = by_name(bench.report()["regions"]["flat"])
    assert calls["leaf"]["count"] == 400_000
    assert [calls[name]["count"] for name in ("main", "waits", "blocks")] == [1, 1, 1]


def test_a_large_program_runs_with_all_of_its_functions_traced(bench):
    source = "print(len(repr(sorted({str(n): n for n in range(1000)}))))"
    result = bench.run(
        [sys.executable, "-S", "-c", source], "--functions-in", "python", "--buffer-size", "4"
    )
    assert (result.returncode, result.stdout) == (0, "6890\n"), result.stderr
    assert counts(bench.report()["regions"])["Py_RunMain"] == 1


def test_tracing_goes_on_after_the_agent_has_run_out_of_descriptors(bench):
    script = 'echo ready; read _; "$0" throw; read _; "$0" throw'
    options = ["--functions", "^asks_for_caller"]
    run = bench.start(["sh", "-c", script, JOB], *options, stdin=subprocess.PIPE)
    assert run.stdout.readline() == "ready\n"
    agent = agent_of(run)
    # A waiting accept4 has its descriptor already, so the limit fails the one after it.
    # The agent has threads that come and go, which grep passes over.
    is_accepting = f"grep -qs '^288 ' /proc/{agent}/task/*/syscall"
    eventually(lambda: execute("sh", "-c", is_accepting).returncode == 0)
    limits = resource.prlimit(agent, resource.RLIMIT_NOFILE)
    resource.prlimit(agent, resource.RLIMIT_NOFILE, (0, limits[1]))
    print(file=run.stdin, flush=True)
    assert run.stdout.readline() == "14\n"
    resource.prlimit(agent, resource.RLIMIT_NOFILE, limits)
    assert "a process is not traced: the agent has too many open files" in run.errors()
    assert "asks_for_caller" not in run.errors()
    print(file=run.stdin, flush=True)
    assert run.wait() == 0 and f"asks_for_caller in {JOB.name} is not traced" in run.errors()


def test_a_rank_that_waits_for_a_librarys_patches_is_no_hang(bench):
    source = f"""if True:
        import ctypes, os, socket, threading
        from mpi4py import MPI
        if MPI.COMM_WORLD.rank == 1:
            # This keeps the agent as busy as a very large library would.
            other = socket.socket(socket.AF_UNIX)
            other.connect(os.environ["RINGSIDE_RING_DIRECTORY"] + "/patches")
            threading.Timer(6, other.close).start()
            ctypes.CDLL("{LIBRARY}").library_entry()
        MPI.COMM_WORLD.Barrier()
    """
    job = [*mpirun("open_mpi", 2), sys.executable, "-c", source]
    bench.record(job, "--functions", "^library_entry", *KILL)
    assert counts(bench.report()["regions"]) == {"library_entry": 1}


def test_mistakes_are_named(bench):
    wrong = bench.run([JOB], "--functions", "(")
    assert wrong.returncode == 2 and "--functions: ( is not a regular expression" in wrong.stderr
    assert "no native function was chosen" in bench.run([JOB], "--functions", "absent").stderr
    assert "--skip-functions has no effect" in bench.run([JOB], "--skip-functions", "x").stderr
    text = execute(RINGSIDE, "functions", __file__)
    assert text.returncode == 2 and "is not a program or library" in text.stderr
