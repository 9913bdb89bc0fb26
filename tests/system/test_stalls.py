"""What `ringside run` does when a job stands still, or a rank dies."""

import json
import os
import re
import signal
import time

import pytest

from harness import KILL_AT_STALL, NATIVE_JOB, ROOT, eventually, first_finding, is_running
from kernel import permits_ptrace

STUCK_IN_PYTHON = """
    def save_checkpoint():
        hang()  # line 4
    train({rank}, absent=2, instead=save_checkpoint)
"""


def skip_without_ptrace():
    if not permits_ptrace():
        pytest.skip("may not trace other processes here")


def culprit_of(verdict):
    skip_without_ptrace()
    return verdict["findings"][0]["evidence"]["ranks"][0]


def frames_of(rank):
    return [(frame["function"], frame.get("line")) for frame in rank["stack"]]


def start_one_agent_per_rank(bench, source, *options):
    job = bench.script(source.format(rank="int(os.environ['RANK'])"))
    return [bench.start(job, *options, env={"RANK": rank}) for rank in range(4)]


def test_the_verdict_names_the_python_line_and_leaves_the_job_alone(bench):
    job = bench.script(STUCK_IN_PYTHON.format(rank="fork_ranks(4)"))
    # Long enough for stacks to be taken ahead, so that a busy machine cannot make them late.
    run = bench.start(job, "--stall-after", "6")
    eventually(lambda: "the recording is in" in run.errors())
    culprit = culprit_of(bench.why())
    time.sleep(2.5)
    assert run.poll() is None
    assert re.fullmatch(
        rf"""ringside: no progress for [\d.]+ s

HANG  rank 2 \(\S+, pid {culprit["pid"]}\) never called AllReduce #4 on communicator "dp"
  waiting   ranks 0, 1, 3, for [\d.]+ s, in 1 KiB of float32
  rank 2    is alive; its last call was AllReduce #3; it is now in
(.*\n)+ +save_checkpoint +job0.py:4
(.*\n)+  next      look for a branch that only rank 2 takes.*

ringside: the recording is in {bench.recording}
""",
        run.errors(),
    ), run.errors()


def test_one_agent_per_rank_gives_one_verdict_all_stacks_and_one_kill(bench):
    hook = f"echo $RINGSIDE_CULPRITS >> {bench.directory}/pages"
    runs = start_one_agent_per_rank(
        bench, STUCK_IN_PYTHON, "--stall-after", "2", "--on-stall", "kill", "--on-verdict", hook
    )
    assert [run.wait(60) for run in runs] == [-signal.SIGTERM] * 4
    assert "".join(run.errors() for run in runs).count("HANG  rank 2") == 1
    assert (bench.directory / "pages").read_text() == "2\n"
    verdict = bench.why("--all")
    assert first_finding(verdict) == ("absent", [2])
    assert ("save_checkpoint", 4) in frames_of(culprit_of(verdict))
    assert all(rank["stack"] for rank in verdict["ranks"])


def test_no_other_agent_ends_the_job_while_one_is_held_up_in_announcing_the_verdict(bench):
    # The stopped agent loses its lease. Its hook then counts the ranks that are left.
    hook = f"kill -STOP $PPID; sleep 4; pgrep -cf '^[^ ]*python[^ ]* {bench.directory}/job' > alive"
    options = (*KILL_AT_STALL, "--on-verdict", hook + "; kill -CONT $PPID")
    runs = start_one_agent_per_rank(bench, STUCK_IN_PYTHON, *options)
    assert [run.wait(60) for run in runs] == [-signal.SIGTERM] * 4
    assert (bench.directory / "alive").read_text() == "4\n"


def test_the_last_agent_to_finish_reports_a_mismatch_once(bench):
    job = """
        rank = {rank}
        world = Communicator(load(), rank, 4)
        world.complete(count=1 if rank == 3 else 2)
        open(f"ready{{rank}}", "w").close()
        while not all(os.path.exists(f"ready{{other}}") for other in range(4)):
            time.sleep(0.05)
        time.sleep(1)
        world.close()
    """
    runs = start_one_agent_per_rank(bench, job)
    assert [run.wait(60) for run in runs] == [0] * 4
    assert "".join(run.errors() for run in runs).count("MISMATCH  rank 3") == 1


def test_another_job_in_the_same_directory_is_not_killed(bench):
    idle = "world = Communicator(load(), fork_ranks(2), 2, 99); world.complete(); hang()"
    bystander = bench.start(bench.script(idle), *KILL_AT_STALL)
    hung = bench.start(bench.script("train(fork_ranks(4), absent=0)"), *KILL_AT_STALL)
    assert hung.wait(60) == -signal.SIGTERM
    time.sleep(1.5)
    assert (bystander.poll(), bystander.errors()) == (None, "")


def test_kill_ends_a_job_that_ignores_sigterm(bench):
    job = "signal.signal(signal.SIGTERM, signal.SIG_IGN); rank = fork_ranks(4); os.setsid(); train(rank, absent=0)"
    assert bench.run(bench.script(job), *KILL_AT_STALL).returncode == -signal.SIGKILL
    verdict = bench.why("--all")
    assert first_finding(verdict) == ("absent", [0])
    assert not any(is_running(rank["pid"]) for rank in verdict["ranks"])


def test_the_users_command_gets_the_verdict_as_data(bench):
    name = b'$(touch owned)`touch owned`"\x1b[2J\xff'
    hook = 'cat > verdict.json; echo "paged $RINGSIDE_KIND on $RINGSIDE_HOSTS: $RINGSIDE_SUMMARY"; exit 3'
    result = bench.run(
        bench.script(f"train(fork_ranks(4), absent=1, name={name})"),
        *KILL_AT_STALL,
        "--on-verdict",
        hook,
        errors="replace",
    )
    assert result.stdout == ""
    assert f"paged absent on {os.uname().nodename}: rank 1" in result.stderr
    assert "the --on-verdict command exited with status 3" in result.stderr
    assert "\x1b" not in result.stderr
    assert not (bench.directory / "owned").exists()
    assert first_finding(json.loads((bench.directory / "verdict.json").read_text())) == (
        "absent",
        [1],
    )


def test_a_slow_rank_is_reported_survives_and_leaves_no_finding(bench):
    job = """
        rank = fork_ranks(2)
        world = Communicator(load(), rank, 2)
        world.complete(3)
        kernel = world.start_kernel(world.enqueue()) if rank == 0 else None
        for signal_file in ("resume", "finish"):
            while not os.path.exists(signal_file):
                time.sleep(0.02)
            if signal_file == "resume":
                world.plugin.stop(kernel) if rank == 0 else world.complete()
        world.close()
    """
    run = bench.start(bench.script(job), "--stall-after", "1")
    for words, signal_file in (("the recording is in", "resume"), ("moving again", "finish")):
        eventually(lambda words=words: words in run.errors())
        (bench.directory / signal_file).touch()
    assert run.wait(60) == 0
    assert bench.why()["findings"] == []


def test_waiting_for_a_rank_that_is_busy_communicating_is_no_stall(bench):
    job = """
        rank = fork_ranks(3)
        plugin = load()
        world = Communicator(plugin, rank, 3)
        if rank == 0:
            kernel = world.start_kernel(world.enqueue())
            time.sleep(3)
            plugin.stop(kernel)
        else:
            pair = Communicator(plugin, rank - 1, 2, 7)
            for _ in range(60):
                pair.complete()
                time.sleep(0.05)
            world.complete()
    """
    result = bench.run(bench.script(job), "--stall-after", "1.5", "--on-stall", "kill")
    assert (result.returncode, result.stderr) == (0, "")


STEPPING = """
    import multiprocessing
    # A KeyboardInterrupt inside the barrier can break it, which would end the other ranks too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    barrier = multiprocessing.Barrier(3)
    rank = fork_ranks(3)
    world = Communicator(load(), rank, 3)
    os.write(1, f"{rank} {os.getpid()}\\n".encode())
    while True:
        kernel = world.start_kernel(world.enqueue())
        barrier.wait()
        world.plugin.stop(kernel)
        time.sleep(0.02)
"""


def start_stepping(bench, *options):
    run = bench.start(bench.script(STEPPING), *options)
    pids = dict(map(int, run.stdout.readline().split()) for _ in range(3))
    time.sleep(1)
    return run, pids


def test_a_stopped_rank_is_named(bench):
    run, pids = start_stepping(bench, "--stall-after", "3")
    os.kill(pids[1], signal.SIGSTOP)
    eventually(lambda: "is stopped" in run.errors())
    assert first_finding(bench.why()) == ("absent", [1])


def test_a_suspended_job_is_not_killed(bench):
    run, _ = start_stepping(bench, "--stall-after", "3", "--on-stall", "kill")
    os.killpg(run.pid, signal.SIGSTOP)
    time.sleep(4)
    os.killpg(run.pid, signal.SIGCONT)
    time.sleep(2)
    assert (run.poll(), run.errors()) == (None, "")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_healthy_job_killed_all_at_once_is_no_hang(bench, number):
    run, pids = start_stepping(bench)
    os.killpg(run.pid, number)
    run.wait()
    eventually(lambda: not any(map(is_running, pids.values())))
    assert bench.why()["findings"] == []


@pytest.mark.parametrize(
    ("first", "delay", "rest"),
    [(signal.SIGKILL, 0.4, signal.SIGKILL), (signal.SIGINT, 0.1, signal.SIGTERM)],
)
def test_a_rank_that_dies_just_before_the_rest_is_dead(bench, first, delay, rest):
    run, pids = start_stepping(bench)
    os.kill(pids[2], first)
    eventually(lambda: not is_running(pids[2]))
    time.sleep(delay)
    for rank in (0, 1):
        os.kill(pids[rank], rest)
    run.wait(60)
    assert first_finding(bench.why()) == ("dead", [2])
    assert "DEAD  rank 2" in run.errors()


@pytest.mark.parametrize("killed_first", [0, 2])
def test_who_was_alive_is_judged_when_the_stall_began(bench, killed_first):
    run = bench.start(bench.script("train(fork_ranks(4), absent=2)"))
    bench.wait_for_finding()
    os.kill(bench.why("--all")["ranks"][killed_first]["pid"], signal.SIGKILL)
    time.sleep(0.3)
    os.killpg(run.pid, signal.SIGTERM)
    run.wait(60)
    assert first_finding(bench.why()) == ("absent", [2])


def test_stacks_are_there_when_a_watchdog_ends_the_job_first(bench):
    job = """
        rank = fork_ranks(2)
        world = Communicator(load(), rank, 2)
        world.complete(3)
        if rank == 0:
            world.get_stuck()
            time.sleep(7)
            world.close()
            sys.exit(1)
        time.sleep(8)  # line 11
        os.kill(os.getpid(), signal.SIGTERM)
    """
    result = bench.run(bench.script(job))
    verdict = bench.why()
    assert first_finding(verdict) == ("absent", [1])
    assert ("<module>", 11) in frames_of(culprit_of(verdict))
    assert "job0.py:11" in result.stderr


def line_marked(name):
    lines = (ROOT / "tests/standins/native_job.cc").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// LINE {name}"))


@pytest.mark.parametrize("how", ["epoll", "read", "sleep", "spin"])
def test_native_stacks_have_lines_and_interrupt_nothing(bench, how):
    run = bench.start([NATIVE_JOB, how])
    bench.wait_for_finding()
    for _ in range(3):
        frames = frames_of(culprit_of(bench.why()))
        assert frames[-4][0] == "wait_for_data"
        assert how == "spin" or frames[-4][1] == line_marked(how)
        assert frames[-3:-1] == [(name, line_marked(name)) for name in ("load_batch", "train")]
        assert frames[-1][0] == "main"
    bench.kill(run)
    assert run.stdout.read() == ""


def test_enqueueing_behind_a_stuck_call_is_not_progress(bench):
    job = """
        rank = fork_ranks(3)
        world = Communicator(load(), rank, 3)
        world.complete(3)
        if rank == 2:
            hang()
        world.get_stuck()
        while True:
            time.sleep(0.2)
            world.enqueue()
    """
    assert "HANG  rank 2" in bench.run(bench.script(job), *KILL_AT_STALL).stderr
    assert first_finding(bench.why()) == ("absent", [2])


def test_a_signal_that_the_job_survives_excuses_no_later_death(bench):
    run = bench.start(
        bench.script("signal.signal(signal.SIGHUP, signal.SIG_IGN)\nif True:" + STEPPING)
    )
    pids = dict(map(int, run.stdout.readline().split()) for _ in range(3))
    os.killpg(run.pid, signal.SIGHUP)
    time.sleep(2)
    os.kill(pids[1], signal.SIGKILL)
    time.sleep(0.5)
    os.killpg(run.pid, signal.SIGTERM)
    run.wait(60)
    assert first_finding(bench.why()) == ("dead", [1])


def test_a_job_that_was_ended_does_not_pass_for_a_success(bench):
    job = "signal.signal(signal.SIGTERM, lambda *_: os._exit(0)); train(fork_ranks(4), absent=0)"
    assert bench.run(bench.script(job), *KILL_AT_STALL).returncode == -signal.SIGTERM


def test_with_pxn_the_stalled_adapter_is_that_of_the_rank_whose_proxy_sends(bench):
    job = """
        reader, writer = os.pipe()
        rank = fork_ranks(3)
        world = Communicator(load(), rank, 3)
        call = world.get_stuck()
        if rank == 0:
            os.write(writer, f"{os.getpid()} {world.context} {call}".encode())
        if rank == 1:
            pid, context, parent = map(int, os.read(reader, 100).split())
            world.transfer(parent, 2, True, [3, 3, 1, 1], context=context, pid=pid, rank=0)
        if rank == 2:
            world.transfer(call, 0, False, [1] * 4)
        hang()
    """
    errors = bench.run(bench.script(job), *KILL_AT_STALL).stderr
    assert "port of rank 1, which sends for rank 0 (PXN), then those of rank 2" in errors
