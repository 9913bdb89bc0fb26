"""`ringside attach`: samples of processes that Ringside did not start."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import PYTHONS, RINGSIDE, eventually, execute, process_state
from kernel import permits_ptrace
from other_readers import ask_rocpd
from profiles import CONTAINER, SAMPLED_JOB, Trace, folded, marking_job, needs_perf, time_under
from test_compat_rocprofsys import COMPAT

# As the probe does, it gives Yama's leave to read it.
PERMIT = "\n    ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)"
WORKER = """
    def wait_for_ever(): threading.Event().wait()
    def heavy(): burn(0.3)
    def light(): burn(0.1)
    threading.Thread(target=wait_for_ever, daemon=True).start()
    burn(0.5)
    print()
    input()
    for _ in range(2):
        heavy(), light()
    time.sleep(0.2)
"""
FOR_EVER = "\n    print()\n    while True: burn(0.01), time.sleep(0.001)"


@pytest.fixture(autouse=True, scope="module")
def _needs_memory():
    if not permits_ptrace():
        pytest.skip("other processes may not be read here")


def start(bench, job):
    """A job that has printed its first line."""
    process = bench.spawn(job, stdin=subprocess.PIPE)
    process.stdout.readline()
    return process


def attach(bench, job, *options, prefix=()):
    command = [*prefix, RINGSIDE, "attach", "--pid", job.pid, "-o", bench.recording, *options]
    sampler = bench.spawn(command)
    eventually(lambda: "sampling process" in sampler.errors() or sampler.poll() is not None)
    return sampler


def go(job):
    print(file=job.stdin, flush=True)


def gated(*command):
    """A shell that runs the command once it has read a line."""
    return ["sh", "-c", 'echo; read line; "$@"', "sh", *command]


def needs_open_ptrace():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and scope.read_text() != "0\n" and os.geteuid() != 0:
        pytest.skip("Yama hides the memory of a process that has not given leave")


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("has_perf", [True, False])
def test_python_threads_running_and_blocked_until_the_process_ends(bench, python, has_perf):
    if has_perf:
        needs_perf()
    job = start(bench, marking_job(bench, PERMIT + WORKER, python))
    sampler = attach(bench, job, prefix=[] if has_perf else [CONTAINER])
    go(job)
    assert (job.wait(60), sampler.wait(60)) == (0, 0)
    assert ("only their Python frames" in sampler.errors()) != has_perf
    stacks = folded(bench)
    running = {stack: time for stack, time in stacks.items() if stack[-1] != "[blocked]"}
    # A busy machine can keep the sampler from a core, and so from some samples.
    assert time_under(running, "heavy (marking0.py)") == pytest.approx(0.6, rel=0.5)
    assert time_under(running, "light (marking0.py)") < time_under(running, "heavy (marking0.py)")
    assert time_under(stacks, "wait_for_ever (marking0.py)") > 0.5
    report = bench.report()
    assert (report["running"]["whole"] > 0.9 * report["running"]["samples"]) == has_perf
    # What the process had used before does not count.
    used = sum(each["total"] for each in report["metrics"] if each["name"].startswith("CPU time"))
    assert 0.5 < used < 1.1
    assert bench.why_text().returncode == 0


def test_children_and_threads_that_come_later_have_native_stacks(bench):
    needs_perf()
    needs_open_ptrace()
    job = start(bench, gated(SAMPLED_JOB, "shares"))
    sampler = attach(bench, job)
    go(job)
    assert sampler.wait(60) == 0
    stacks = folded(bench, "--by", "thread")
    for share in (200, 400):
        assert time_under(
            stacks, f"work::Solver<{share}>::run", "work::inlined_step", "burn"
        ) == pytest.approx(share / 1000, rel=0.6)
    assert time_under(stacks, "shares", "work::nap") == pytest.approx(0.4, rel=0.6)
    assert any(
        stack[1].startswith("worker ") and "work::wait_for_nothing" in stack for stack in stacks
    )
    shell, child = bench.report()["processes"]
    assert (shell["pid"], child["parent"]) == (job.pid, job.pid)


def test_exec_and_a_stack_deeper_than_a_sample(bench):
    needs_perf()
    needs_open_ptrace()
    job = start(bench, ["sh", "-c", 'echo; read line; exec "$0" odd-stacks', SAMPLED_JOB])
    sampler = attach(bench, job)
    go(job)
    assert sampler.wait(60) == 0
    assert any("main" in stack and stack.count("work::recurse") > 2000 for stack in folded(bench))


@pytest.mark.parametrize("prefix", [[], [CONTAINER]])
def test_no_system_call_is_disturbed_even_by_samplers_that_are_killed(bench, prefix):
    job = start(bench, gated(SAMPLED_JOB, "system-calls"))
    lasting = attach(bench, job, "--sample-rate", "2000", prefix=prefix)
    go(job)
    while job.poll() is None:
        bench.kill(attach(bench, job, "--sample-rate", "10000", prefix=prefix))
    assert (job.stdout.read(), lasting.wait(60)) == ("0 disturbed\n", 0)


def test_every_signal_arrives_and_a_stopped_process_stays_so(bench):
    source = """
    import signal
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    print()
    input()
    burn(0.2)
    print(sorted(map(int, signal.sigpending())))
    """
    job = start(bench, marking_job(bench, PERMIT + source))
    job.send_signal(signal.SIGSTOP)
    eventually(lambda: process_state(job.pid)[0] == "T")
    assert attach(bench, job, "--duration", "0.1").wait(60) == 0
    assert process_state(job.pid)[0] == "T"
    attach(bench, job)
    job.send_signal(signal.SIGCONT)
    job.send_signal(signal.SIGUSR1)
    go(job)
    assert job.stdout.read() == f"[{signal.SIGUSR1:d}, {signal.SIGCONT:d}]\n"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_what_was_sampled_is_kept_and_the_process_goes_on(bench, ending):
    job = start(bench, marking_job(bench, PERMIT + FOR_EVER))
    sampler = attach(bench, job)
    eventually(lambda: time_under(folded(bench), "burn (marking.py)") > 0)
    sampler.send_signal(ending)
    assert sampler.wait(60) == (0 if ending == signal.SIGINT else -ending)
    assert time_under(folded(bench), "burn (marking.py)") > 0
    status = Path(f"/proc/{job.pid}/status").read_text()
    assert "TracerPid:\t0\n" in status and process_state(job.pid)[0] in "RS"


def test_a_process_that_is_not_there_leaves_no_recording(bench):
    gone = int(execute(sys.executable, "-c", "import os; print(os.getpid())").stdout)
    result = execute(RINGSIDE, "attach", "--pid", gone, "-o", bench.recording)
    assert (result.returncode, result.stderr) == (2, f"ringside: there is no process {gone}\n")
    assert not bench.recording.exists()


def test_rocprof_sys_attach_ends_at_enter_or_after_a_time(bench):
    job = start(bench, marking_job(bench, PERMIT + FOR_EVER))
    command = [COMPAT / "bin/rocprof-sys-attach", "-p", job.pid, "-o", "out"]
    tool = bench.spawn([*command, "-F", "perfetto"], env={"HOME": bench.directory}, stdin=-1)
    bench.recording = eventually(lambda: list(bench.directory.glob("out/ringside-*/*/state-*")))[
        0
    ].parents[1]
    eventually(lambda: time_under(folded(bench), "burn (marking.py)") > 0)
    go(tool)
    assert tool.wait(60) == 0
    (trace,) = bench.directory.glob(f"out/*/perfetto-trace-{job.pid}.proto")
    assert Trace(trace).named("burn (marking.py)")
    assert not list(bench.directory.glob("out/*/*.db"))

    flags = ["-F", "rocpd", "--detach-after", "0.3"]
    assert execute(*command, *flags, cwd=bench.directory, env={"HOME": "/"}).returncode == 0
    (database,) = bench.directory.glob(f"out/*/rocpd-{job.pid}.db")
    assert ask_rocpd(database, "SELECT pid FROM processes") == [(job.pid,)]
