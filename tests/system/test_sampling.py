"""`ringside run --sample`, with perf events and in a container that forbids them."""

import os
import shutil

import pytest

from harness import BUILD, PYTHONS, RINGSIDE, ROOT, execute, in_namespaces
from profiles import (
    CONTAINER,
    LIBRARIES,
    SAMPLED_JOB,
    Trace,
    by_name,
    folded,
    marking_job,
    needs_perf,
    time_under,
)

FAST = ("--sample", "--sample-rate", "1000")


@pytest.fixture(params=["perf", "container"])
def sample(request, bench):
    """Records a job with samples, and returns what it printed."""
    if request.param == "perf":
        needs_perf()

    def record(job, *options):
        prefix = [CONTAINER] if request.param == "container" else []
        result = execute(*prefix, *bench.wrap(job, *FAST, *options))
        assert (result.returncode, result.stderr) == (0, "")
        assert bench.report()["sample_clock"] == ("CPU timer" if prefix else "perf")
        return result.stdout

    return record


def about(seconds):
    # On a busy machine, a thread's turns on a core are about as long as a tick, and can miss many.
    return pytest.approx(seconds, rel=0.4)


def test_time_goes_to_the_functions_that_used_it(bench, sample):
    assert sample([SAMPLED_JOB, "shares"]) == ""
    stacks = folded(bench, "--by", "thread")
    for share in (100, 200, 400):
        assert time_under(
            stacks, f"work::Solver<{share}>::run", "work::inlined_step", "burn"
        ) == about(share / 1000)
    assert time_under(stacks, "shares", "work::nap") == about(0.4)
    [waiting] = [
        stack for stack in stacks if "work::wait_for_nothing" in stack and stack[-1] == "[blocked]"
    ]
    assert waiting[1].startswith("worker ") and stacks[waiting] == about(0.3)
    assert waiting[waiting.index("work::wait_for_nothing") - 1] == "operator()"
    if "only of user code" not in execute(RINGSIDE, "doctor").stdout:
        assert time_under(stacks, "work::copy_in_kernel") == about(0.4)

    report = bench.report()
    assert report["running"]["whole"] >= 0.99 * report["running"]["samples"]
    lines = (ROOT / "tests/standins/sampled_job.cc").read_text().splitlines()
    inlined = by_name(report["running"]["flat"])["work::inlined_step"]
    assert (
        inlined["file"].endswith("sampled_job.cc") and "inlined call" in lines[inlined["line"] - 1]
    )
    # The rate is the one that was reached, which without perf is no more than the kernel's tick.
    assert report["running"]["rate"] == pytest.approx(report["running"]["samples"] / 1.1, rel=0.15)


def test_perf_reaches_the_rate_that_is_asked_for(bench):
    needs_perf()
    bench.record([SAMPLED_JOB, "libraries", LIBRARIES[0]], "--sample", "--sample-rate", "3000")
    assert bench.report()["running"]["samples"] == about(600)


def test_deep_stacks_signal_handlers_and_fibers_are_unwound(bench, sample):
    sample([SAMPLED_JOB, "odd-stacks"])
    stacks = folded(bench)
    deepest = max(stacks, key=stacks.get)
    assert deepest[0] == "_start" and deepest.count("work::recurse") == 2001
    handler = [stack for stack in stacks if "work::in_handler" in stack]
    assert handler and all("odd_stacks" in stack for stack in handler)
    assert time_under(stacks, "work::in_fiber") == about(0.1)
    recursion = by_name(bench.report()["running"]["flat"])["work::recurse"]
    assert recursion["total"] == about(0.2)


def test_libraries_that_come_and_go_keep_their_names_in_a_copy(bench, sample):
    copies = [shutil.copy(library, bench.directory) for library in LIBRARIES]
    sample([SAMPLED_JOB, "libraries", *copies])
    for copy in copies:
        os.unlink(copy)
    bench.recording = shutil.copytree(bench.recording, bench.directory / "elsewhere")
    stacks = folded(bench)
    for name in ("first", "second"):
        assert time_under(stacks, "enter_library", f"hidden_in_{name}") == about(0.2)


def test_a_stripped_library_is_named_by_its_build_id(bench):
    stripped = bench.directory / "libstripped.so"
    assert execute("strip", "-o", stripped, LIBRARIES[0]).returncode == 0
    bench.record([SAMPLED_JOB, "libraries", stripped], *FAST)
    assert time_under(folded(bench), "enter_library", "[libstripped.so]") == about(0.2)

    [(build_id,)] = bench.query(
        "SELECT DISTINCT build_id FROM frames WHERE module LIKE '%/libstripped.so'"
    )
    debug_file = bench.directory / f"debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    debug_file.parent.mkdir(parents=True)
    assert execute("objcopy", "--only-keep-debug", LIBRARIES[0], debug_file).returncode == 0
    bench.record([SAMPLED_JOB, "libraries", stripped], *FAST, "--debug-path", "debug")
    assert by_name(bench.report()["running"]["flat"])["hidden_in_first"]["file"].endswith(
        "late_library.cc"
    )


def test_no_system_call_is_disturbed(bench, sample):
    assert sample([SAMPLED_JOB, "system-calls"]) == "0 disturbed\n"
    report = bench.report()
    assert report["running"]["samples"] > 30 and report["blocked"]["samples"] > 30


def test_nothing_deadlocks_beside_the_loader_and_malloc(bench, sample):
    sample([SAMPLED_JOB, "loader", *LIBRARIES])
    assert bench.report()["running"]["samples"] > 30


def test_the_job_keeps_its_signals(bench, sample):
    job = [SAMPLED_JOB, "signals"]
    assert sample(job) == execute(*job).stdout
    assert time_under(folded(bench), "signals") == about(0.35)


def test_the_job_has_no_descriptor_or_thread_of_ours(bench):
    job = ["sh", "-c", "ls /proc/$$/fd; ls /proc/$$/task | wc -l"]
    assert bench.record(job, "--sample", "--counters", "task-clock") == execute(*job).stdout


PYTHON_JOB = """
class Loader:
    def décode(self):
        burn(0.3)
def key(value):
    Loader().décode()
def wait():
    time.sleep(0.5)
def generate():
    yield sorted([1], key=key)
thread = threading.Thread(target=wait)
thread.start()
list(generate())
thread.join()
"""


@pytest.mark.parametrize("python", PYTHONS)
def test_python_frames_stand_among_the_native_ones(bench, sample, python):
    sample(marking_job(bench, PYTHON_JOB, python))
    times = {}
    for stack, seconds in folded(bench).items():
        functions = tuple(
            frame.split()[0].removeprefix("Loader.") for frame in stack if frame.endswith(".py)")
        )
        times[functions] = times.get(functions, 0) + seconds
        assert not any("_PyEval_EvalFrame" in frame for frame in stack[:-3] if functions)
    assert time_under(times, "<module>", "generate", "key", "décode", "burn") == about(0.3)
    assert time_under(times, "wait") >= 0.4
    lines = dict(bench.query("SELECT function, line FROM frames WHERE file LIKE '%/marking0.py'"))
    assert (lines["key"], lines["generate"]) == (6, 10)
    assert by_name(bench.report()["blocked"]["flat"])["wait (marking0.py)"]["line"] == 8


def test_paused_threads_and_categories_that_are_off_have_no_samples(bench):
    job = marking_job(
        bench,
        """
        def hidden():
            burn(0.2)
            time.sleep(0.3)
        def seen():
            burn(0.2)
            time.sleep(0.2)
        api.ringside_pause_thread()
        hidden()
        api.ringside_resume_thread()
        seen()
        """,
    )
    bench.record(job, "--sample")
    stacks = folded(bench)
    assert (
        time_under(stacks, "hidden (marking0.py)")
        < 0.05
        < 0.3
        < time_under(stacks, "seen (marking0.py)")
    )
    bench.record(job, "--sample", "--without", "running,python")
    stacks = folded(bench)
    assert stacks and all(
        stack[-1] == "[blocked]" and ".py)" not in "".join(stack) for stack in stacks
    )


def test_an_ordinary_user_can_sample(bench):
    if os.geteuid() != 0:
        pytest.skip("all the other tests have run as an ordinary user")
    home = bench.directory / "a home"
    assert execute("cmake", "--install", BUILD, "--prefix", home).returncode == 0
    shutil.copy(SAMPLED_JOB, home)
    home.chmod(0o777)
    # The directories above are root's alone.
    script = (
        'mount --bind "$0" /mnt && exec setpriv --reuid=65534 --regid=65534 --clear-groups "$@"'
    )
    command = [
        "/mnt/bin/ringside",
        "run",
        "--sample",
        "-o",
        "/mnt/run",
        "--",
        f"/mnt/{SAMPLED_JOB.name}",
        "shares",
    ]
    result = execute("unshare", "--mount", "sh", "-c", script, home, *command, cwd="/")
    if "unshare" in result.stderr:
        pytest.skip(f"needs a mount namespace: {result.stderr}")
    assert (result.returncode, result.stderr) == (0, "")
    bench.recording = home / "run"
    stacks = folded(bench)
    assert (
        time_under(stacks, "work::Solver<400>::run")
        == about(0.4)
        == time_under(stacks, "work::nap")
    )


def test_it_works_from_a_path_with_a_space(bench):
    home = bench.directory / "a home"
    assert execute("cmake", "--install", BUILD, "--prefix", home).returncode == 0
    result = execute(
        home / "bin/ringside", *bench.wrap([SAMPLED_JOB, "libraries", LIBRARIES[0]], "--sample")[1:]
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert time_under(folded(bench), "hidden_in_first") == about(0.2)


def test_a_process_in_its_own_pid_namespace_is_sampled(bench):
    bench.record([*in_namespaces("--pid", "--fork"), SAMPLED_JOB, "shares"], "--sample")
    trace = Trace(bench.export("perfetto"))
    [nap] = trace.named("work::nap")
    assert nap.track == trace.named("work::Solver<400>::run")[0].track


def test_a_process_out_of_reach_is_named(bench):
    bench.record(["sh", "-c", "unset LD_PRELOAD; sh -c 'sleep 2; true'; true"], "--sample")
    assert any("and 1 more: it is not sampled" in note for note in bench.report()["notes"])


def test_a_wait_that_ends_while_its_stack_is_read_still_counts(bench):
    job = marking_job(
        bench,
        """
        def unblocked():
            with open("/proc/thread-self/schedstat") as file:
                return time.thread_time() + int(file.read().split()[1]) / 1e9
        def nap(seconds):
            time.sleep(seconds)
        def descend(depth):
            if depth:
                return list(map(descend, [depth - 1]))
            began, before = time.monotonic(), unblocked()
            for turn in range(20_000):
                nap(0.00005 if turn % 50 else 0.002)
                end = time.monotonic() + 0.0001
                while time.monotonic() < end:
                    pass
            print(time.monotonic() - began - (unblocked() - before))
        descend(40)
        """,
    )
    asleep = float(bench.record(job, "--sample"))
    seen = by_name(bench.report()["blocked"]["flat"])["nap (marking0.py)"]["total"]
    assert seen == pytest.approx(asleep, rel=0.25)
