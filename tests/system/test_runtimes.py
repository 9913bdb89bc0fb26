"""OpenMP on LLVM's runtime, Kokkos, and the C library's locks."""

import signal
import sys
from pathlib import Path

import pytest

from harness import BUILD, KILL_AT_STALL, ROOT, eventually, execute, first_finding, succeed
from profiles import Trace, by_name, counts

SOURCES = ROOT / "tests/standins"
THREADS_JOB = BUILD / "bin/standin-threads-job"
RUN = BUILD / "lib/ringside/compat/bin/rocprof-sys-run"
OTHER_TOOL = """
#include <stdio.h>
static int start(void) { return puts("their tool"), 1; }
static void end(void) {}
void* ompt_start_tool(void) { static void* tool[] = {start, end, 0}; return tool; }
void kokkosp_init_library(void) { start(); }
"""


def site(name, words):
    """The FILE:LINE that has the words."""
    lines = (SOURCES / name).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if words in line]
    return f"{name}:{number}"


def constructs(report):
    totals = {}
    for name, count in counts(report["regions"]).items():
        construct = name.partition(" at ")[0]
        totals[construct] = totals.get(construct, 0) + count
    return totals


def build_on_libomp(bench, compiler, name):
    runtime = sorted(Path("/usr/lib").glob("*/libomp.so.5"))
    if not runtime:
        pytest.skip("needs LLVM's libomp")
    program = bench.directory / "job"
    succeed(compiler, "-fopenmp", "-g", "-c", SOURCES / name, "-o", f"{program}.o")
    succeed("cc", f"{program}.o", runtime[0], "-o", program)
    return program


@pytest.fixture(params=["clang", "gcc"])
def openmp_job(request, bench):
    return build_on_libomp(bench, request.param, "openmp_job.c")


@pytest.fixture
def kokkos_job():
    program = BUILD / "bin/standin-kokkos-job"
    if not program.exists():
        pytest.skip("needs Kokkos")
    return program


@pytest.fixture
def other_tool(bench):
    succeed("cc", "-shared", "-fPIC", "-xc", "-", "-o", bench.directory / "t.so", input=OTHER_TOOL)
    return bench.directory / "t.so"


def test_openmp_has_its_constructs_and_the_imbalance_at_a_barrier(bench, openmp_job):
    tasks, idle = bench.record([openmp_job], "--trace").split()
    assert tasks == "10"
    report = bench.report()
    found = constructs(report)
    assert (found["omp parallel"], found["omp for"], found["omp single"]) == (3 + 2 + 4, 3, 1)
    assert found["omp task"] >= 10 and found["omp wait for critical"] >= 1
    assert not any(region["unfinished"] for region in report["regions"]["flat"])
    assert report["stray_ends"] == 0

    barriers = report["runtimes"]["barriers"]
    uneven = barriers[0]
    assert site("openmp_job.c", "the uneven barrier") in uneven["name"]
    waits = {thread["number"]: thread["total"] for thread in uneven["threads"]}
    assert min(waits[0], waits[1]) > waits[2] + 0.3
    assert "; thread 2 waits least" in bench.output("report")

    # Though the runtime tells them so only later, the workers leave with the primary thread.
    trace = Trace(bench.export("perfetto"))
    teams = sorted((each for each in trace.slices if each.depth == 0), key=lambda each: each.begin)
    assert all(each.category == "openmp" for each in teams)
    assert teams[3].begin - max(each.end for each in teams[:3]) > 0.9e9
    assert float(idle) > 1


def test_teams_loops_of_tasks_and_a_barrier_of_two_regions(bench):
    bench.record(
        [build_on_libomp(bench, "clang", "openmp_teams.c")],
        "--trace",
        env={"KMP_TEAMS_THREAD_LIMIT": 2},
    )
    report = bench.report()
    flat = report["regions"]["flat"]
    assert constructs(report)["omp teams"] == 2 and constructs(report)["omp loop of tasks"] == 1
    assert all(" at openmp_teams.c:" in region["name"] for region in flat), flat
    assert not any(region["unfinished"] for region in flat)
    slices = Trace(bench.export("perfetto")).slices
    idle_from = max(each.end for each in slices if each.name.startswith("omp teams"))
    assert min(each.begin for each in slices if each.begin > idle_from) - idle_from > 0.4e9

    [shared] = [each for each in report["runtimes"]["barriers"] if each["name"].endswith("in meet")]
    regions = [site("openmp_teams.c", words) for words in ("the uneven region", "the even region")]
    times = [
        next(each["total"] for each in flat if f"parallel at {place} " in each["name"])
        for place in regions
    ]
    assert shared["share"] == pytest.approx(shared["total"] / sum(times))


@pytest.mark.parametrize("openmp_job", ["gcc"], indirect=True)
def test_idle_workers_of_a_killed_job_are_not_waiting_at_a_barrier(bench, openmp_job):
    run = bench.start([openmp_job, "stay"], "--trace")
    run.stdout.readline()
    eventually(lambda: constructs(bench.report()).get("omp parallel") == 9)
    run.send_signal(signal.SIGTERM)
    run.wait()
    report = bench.report()
    assert any(region["unfinished"] for region in report["regions"]["flat"])
    ended = sum(
        region["count"] - region["unfinished"]
        for region in report["regions"]["flat"]
        if region["name"].startswith("omp barrier")
    )
    assert sum(barrier["count"] for barrier in report["runtimes"]["barriers"]) == ended


@pytest.mark.parametrize("openmp_job", ["gcc"], indirect=True)
def test_the_users_openmp_tool_comes_first(bench, openmp_job, other_tool):
    result = bench.run([openmp_job], "--trace", env={"OMP_TOOL_LIBRARIES": other_tool})
    assert result.stdout.startswith("their tool\n10 ")
    assert "OpenMP is not recorded where a tool of OMP_TOOL_LIBRARIES=" in result.stderr
    assert not constructs(bench.report())


def test_kokkos_has_its_kernels_copies_and_regions(bench, kokkos_job):
    assert bench.record([kokkos_job], "--trace") == "499500\n"
    report = bench.report()
    kernels = {each["name"]: each["count"] for each in report["runtimes"]["kernels"]}
    assert (kernels["parallel_for fill"], kernels["parallel_reduce add up"]) == (3, 1)
    copy = by_name(report["runtimes"]["copies"])["deep_copy field (Host) to saved (Host)"]
    assert (copy["count"], copy["bytes"]) == (3, 3 * 8000)
    tree = by_name(report["regions"]["tree"])
    assert (tree["solve"]["depth"], tree["parallel_for fill"]["depth"]) == (0, 1)
    assert counts(report["ranges"]) == {"output": 1, "destroyed": 1500, "leaked": 1500}
    assert not any(each["unfinished"] for each in report["ranges"]["flat"])
    assert report["marks"] == {"printed": 1}
    assert by_name(report["metrics"])["bytes in Kokkos's Host space"]["maximum"] >= 16000
    assert "deep_copy field (Host) to saved (Host), 23.4 KiB" in bench.output("report")


@pytest.mark.parametrize(
    "script", ['KOKKOS_PROFILE_LIBRARY="$1" "$0"', '"$0" --kokkos-tools-library="$1"']
)
def test_a_kokkos_tool_that_the_job_names_keeps_working(bench, kokkos_job, other_tool, script):
    result = bench.run(["sh", "-c", script, kokkos_job, other_tool], "--trace")
    assert result.returncode == 0 and result.stdout.endswith("their tool\n499500\n")
    assert not constructs(bench.report())


@pytest.mark.parametrize("options", [[], ["--trace", "--without", "kokkos,openmp"]])
def test_nothing_is_loaded_for_what_is_off(bench, kokkos_job, options):
    script = 'echo "$OMP_TOOL_LIBRARIES"; LD_DEBUG=files "$0" 2>&1'
    output = bench.record(["sh", "-c", script, kokkos_job], *options)
    assert "libringside-hooks" in output
    assert not any(f"libringside-{name}" in output for name in ("openmp", "kokkos", "threads"))


def test_each_wait_names_the_thread_and_the_call_that_it_was_for(bench):
    kinds = "mutex,rwlock,spinlock,barrier,join,condition,semaphore"
    holder = int(bench.record([THREADS_JOB, "waits"], "--lock-kinds", kinds))
    waits = bench.report()["runtimes"]["lock_waits"]
    by_call = {wait["name"].partition(" at ")[0]: wait for wait in waits}
    assert sorted(by_call) == [
        "pthread_barrier_wait",
        "pthread_cond_clockwait",
        "pthread_join",
        "pthread_mutex_lock",
        "pthread_rwlock_rdlock",
        "pthread_spin_lock",
        "sem_wait",
    ]
    for wait in waits:
        assert (wait["count"], wait["tid"], wait["for_tid"]) == (1, wait["pid"], holder)
        assert wait["total"] > 0.01
    mutex = by_call["pthread_mutex_lock"]
    assert mutex["name"].endswith(
        f"{site('threads_job.cc', 'waits for the mutex')} in wait_for_all"
    )
    assert mutex["for_call"] == f"{site('threads_job.cc', 'holds the mutex')} in hold_all"
    assert f"{mutex['name']}, for {mutex['for_call']}" in bench.output("report")
    [piece] = Trace(bench.export("perfetto")).named(mutex["name"])
    assert (piece.category, piece.arguments["for thread"]) == ("locks", holder)


@pytest.mark.parametrize("options", [["--locks"], ["--causal", "function"]])
@pytest.mark.parametrize("mode", ["edges", "fork"])
def test_locks_give_the_results_that_they_give_without_ringside(bench, options, mode):
    assert bench.record([THREADS_JOB, mode], *options) == succeed(THREADS_JOB, mode)


def test_a_thread_that_has_given_a_lock_back_is_not_blamed(bench):
    reader = int(bench.record([THREADS_JOB, "bystanders"], "--lock-kinds", "mutex,rwlock"))
    waits = bench.report()["runtimes"]["lock_waits"]
    assert {wait["name"].partition(" at ")[0]: wait["for_tid"] for wait in waits} == {
        "pthread_rwlock_wrlock": reader,
        "pthread_mutex_timedlock": None,
    }


def test_python_forks_and_runs_threads_under_the_wrappers(bench):
    source = """if True:
        import multiprocessing.pool as pool
        print(sum(pool.Pool(2).map(abs, range(100)) + pool.ThreadPool(2).map(abs, range(100))))
    """
    assert bench.record([sys.executable, "-c", source], "--lock-kinds", "semaphore") == "9900\n"
    assert bench.report()["runtimes"]["lock_waits"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("start_cycle", ["2 threads are in a lock cycle", "pack_halo (", "refine_mesh ("]),
        ("lock_twice", ["a thread waits for a lock that it holds, in lock_twice ("]),
    ],
)
def test_a_lock_cycle_is_named_in_the_verdict(bench, call, words):
    source = f"""
        import ctypes
        rank = fork_ranks(2)
        world = Communicator(load(), rank, 2)
        world.complete(3)
        if rank == 0:
            world.get_stuck()
        else:
            ctypes.CDLL("{BUILD}/lib/libstandin-threads.so").{call}()
        hang()
    """
    bench.run(bench.script(source), *KILL_AT_STALL)
    verdict = bench.why()
    assert first_finding(verdict) == ("absent", [1])
    finding = verdict["findings"][0]
    assert all(each in finding["summary"] for each in words), finding["summary"]
    assert len(finding["evidence"]["ranks"][0]["lock_cycle"]) == (2 if call == "start_cycle" else 1)


def test_the_settings_of_rocprofiler_systems_choose_the_runtimes(bench, kokkos_job):
    def profile(job, **settings):
        env = {f"ROCPROFSYS_{name}": value for name, value in settings.items()}
        env |= {"ROCPROFSYS_TIME_OUTPUT": "OFF", "ROCPROFSYS_USE_PID": "OFF"}
        command = [RUN, "--output-format", "txt", "-o", "out", "--", *job]
        result = execute(*command, env=env, cwd=bench.directory)
        assert result.returncode == 0 and "ignored" not in result.stderr, result.stderr
        return (bench.directory / "out/wall_clock.txt").read_text()

    assert "parallel_for fill" in profile([kokkos_job], USE_KOKKOSP="ON")
    text = profile([THREADS_JOB, "waits"], TRACE_THREAD_LOCKS="ON")
    assert "pthread_mutex_lock" in text and "pthread_rwlock" not in text
