"""`ringside run` is invisible to the job, and records all of it."""

import json
import os
import pty
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest

from harness import (
    RINGSIDE,
    agent_of,
    environment,
    eventually,
    execute,
    first_finding,
    in_namespaces,
    is_running,
    process_state,
)
from profiles import marking_job

SIGNAL_COUNTER = """
    watched = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGWINCH, signal.SIGRTMIN}
    signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    print("ready")
    got = [signal.sigwait(watched)]
    while info := signal.sigtimedwait(watched, 1):
        got.append(info.si_signo)
    print("got", *map(int, got))
"""


@pytest.mark.parametrize(
    ("script", "status"),
    [("exit 0", 0), ("exit 42", 42), ("kill -SEGV $$", -11), ("kill -9 $$", -9)],
)
def test_it_ends_as_the_job_did(bench, script, status):
    result = bench.run(["sh", "-c", f"ulimit -c 0; {script}"])
    assert (result.returncode, result.stdout, result.stderr) == (status, "", "")


@pytest.mark.parametrize(("command", "status"), [("no-such-program", 127), ("/", 126)])
def test_a_command_that_cannot_run(bench, command, status):
    result = bench.run([command])
    assert result.returncode == status
    assert f"cannot run {command}" in result.stderr


def test_streams_and_arguments_pass_untouched(bench):
    words = ["--help", "", "a b", "--", "-o", "why", "[x,y]", "++"]
    result = bench.run(["sh", "-c", 'cat; printf "<%s>" "$@" >&2', "-", *words], input="in")
    assert (result.stdout, result.stderr) == ("in", "".join(f"<{word}>" for word in words))


def test_the_job_inherits_what_it_would_have(bench):
    report = ["sh", "-c", "ls /proc/$$/fd; exec grep -E 'SigBlk|SigIgn' /proc/self/status"]

    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})
        os.close(0)

    assert (
        bench.run(report, preexec_fn=prepare).stdout == execute(*report, preexec_fn=prepare).stdout
    )


def test_the_status_is_kept_where_sigchld_is_ignored(bench):
    result = bench.run(
        ["sh", "-c", "exit 3"], preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    )
    assert result.returncode == 3


def test_a_pipe_that_the_job_closes_is_closed(bench):
    run = bench.start(["sh", "-c", "echo last; exec >&-; sleep 60"])
    assert run.stdout.read() == "last\n"
    assert run.poll() is None


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN])
def test_a_signal_arrives_once(bench, send, number):
    run = bench.start(bench.script(SIGNAL_COUNTER))
    assert run.stdout.readline() == "ready\n"
    send(run.pid, number)
    assert run.stdout.readline() == f"got {int(number)}\n"
    assert run.wait() == 0


def test_on_a_terminal_the_job_reads_it_and_gets_one_interrupt(bench):
    job = bench.script("print('typed', input())\n" + "if True:" + SIGNAL_COUNTER)
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(RINGSIDE, [str(word) for word in bench.wrap(job)], environment())
    seen = b""
    for typed, expected in ((b"hello\n", b"ready"), (b"\x03", b"got")):
        os.write(terminal, typed)
        while expected not in seen or not seen.endswith(b"\n"):
            seen += os.read(terminal, 1000)
    assert b"typed hello" in seen
    assert seen.endswith(b"got 2\r\n")
    assert os.waitpid(pid, 0)[1] == 0


def test_it_stops_and_continues_with_the_job(bench):
    # A group of its own in this session, as a shell makes. An orphaned group ignores SIGTSTP.
    run = bench.start(
        ["sh", "-c", "echo $$; read line"],
        stdin=subprocess.PIPE,
        start_new_session=False,
        preexec_fn=os.setpgrp,
    )
    job = int(run.stdout.readline())
    for number, state in ((signal.SIGTSTP, "T"), (signal.SIGCONT, "S")):
        run.send_signal(number)
        eventually(
            lambda state=state: [process_state(pid)[0] for pid in (run.pid, job)] == [state] * 2
        )
    run.communicate("\n")
    assert run.returncode == 0


@pytest.mark.parametrize("victim", ["agent", "supervisor"])
def test_the_job_goes_on_and_is_recorded_when_part_of_ringside_is_killed(bench, victim):
    job = "print(os.getpid(), os.environ['RINGSIDE_RING_DIRECTORY']); input(); train(fork_ranks(4), absent=1)"
    run = bench.start(bench.script(job), stdin=subprocess.PIPE)
    launcher, rings = run.stdout.readline().split()
    eventually(lambda: bench.why_text().returncode == 0)
    os.kill(agent_of(run) if victim == "agent" else run.pid, signal.SIGKILL)
    # Its rings are not stale, although there are none yet.
    bench.why()
    assert Path(rings).exists()
    run.stdin.write("\n")
    run.stdin.flush()
    assert first_finding(bench.wait_for_finding()) == ("absent", [1])
    assert is_running(launcher)


def test_the_agent_stays_with_a_job_whose_supervisor_is_killed_as_it_starts(bench):
    job = 'kill -9 $PPID; sleep 1; test -d "$RINGSIDE_RING_DIRECTORY" && echo recorded'
    # In some starts, the agent has found the job before the kill.
    runs = [bench.start(["sh", "-c", job]) for _ in range(16)]
    assert [run.stdout.readline() for run in runs] == ["recorded\n"] * len(runs)


def test_it_notes_how_each_process_of_the_tree_ends(bench):
    # The brief setsid may be seen only before its exec, under its parent's name: so not "sh".
    bench.run(["bash", "-c", "setsid -f sh -c 'sleep 1; exit 5'; exec sh -c 'sleep 2; exit 4'"])
    processes = bench.why("--all")["processes"]
    assert all(process["ended"] for process in processes)
    assert [process["name"] for process in processes].count("sleep") == 2
    assert sorted(process["exit_status"] for process in processes if process["name"] == "sh") == [
        4,
        5,
    ]
    assert "exited with status 5 after" in bench.why_text("--all").stdout


def test_a_daemon_is_recorded_but_not_waited_for(bench):
    job = bench.script("""
        while not os.path.exists("go"):
            time.sleep(0.05)
        train(fork_ranks(2), 2)
    """)
    assert bench.run(["sh", "-c", '"$@" >/dev/null 2>&1 &', "-", *job]).returncode == 0
    (bench.directory / "go").touch()
    eventually(lambda: "No hang or mismatch: 2 ranks made 8 calls" in bench.why_text().stdout)


def test_ranks_in_their_own_pid_and_time_namespaces(bench):
    container = in_namespaces("--pid", "--fork", "--mount-proc", "--time", "--monotonic", "5000")
    job = bench.script("train(int(os.environ['RANK']), 2, absent=1)")
    launcher = ["sh", "-c", 'RANK=0 "$@" & RANK=1 "$@"', "-", *container, *job]
    run = bench.start(launcher, "--stall-after", "1")
    eventually(lambda: "no progress for" in run.errors())
    finding = bench.why()["findings"][0]
    assert (finding["kind"], finding["culprits"]) == ("absent", [1])
    assert finding["evidence"]["stalled_seconds"] < 100
    assert is_running(finding["evidence"]["ranks"][0]["pid"])
    assert finding["evidence"]["ranks"][0]["pid"] != 1


@pytest.mark.parametrize(
    ("env", "name"),
    [
        ({"SLURM_JOB_ID": "4711"}, "ringside-4711"),
        ({"PMIX_NAMESPACE": "../x@1"}, "ringside----x-1"),
        ({"TORCHELASTIC_RUN_ID": "none"}, f"ringside-{time.strftime('%Y')}*"),
    ],
)
def test_the_default_directory(bench, env, name):
    execute(RINGSIDE, "run", "true", env=env, cwd=bench.directory)
    assert len(list(bench.directory.glob(f"{name}/format"))) == 1


@pytest.mark.parametrize(
    ("arguments", "env", "words"),
    [
        (["run"], {}, "command is required"),
        (["run", "--stall-after", "nan", "true"], {}, "nan is not a number of seconds"),
        (["run", "true"], {"RINGSIDE_STALL_AFTER": "1m"}, "1m is not a number of seconds"),
        (["run", "true"], {"RINGSIDE_ON_STALL": "explode"}, "explode is not one of report, kill"),
        (["run", "--stal-after", "5", "--", "true"], {}, "--stal-after"),
        (["export", ".", "--format", "csv"], {}, "csv is not one of perfetto"),
        (["wy"], {}, "wy"),
    ],
)
def test_wrong_usage_is_named(bench, arguments, env, words):
    result = execute(RINGSIDE, *arguments, env=env, cwd=bench.directory)
    assert result.returncode == 2
    assert words in result.stderr


def test_a_recording_is_private_and_keeps_no_secrets(bench):
    kept = {"NCCL_ALGO": "Ring", "NCCL_IB_PKEY": "1", "RANK": "0", "SLURM_JOB_ID": "9"}
    secret = [
        "HF_TOKEN",
        "NCCL_OTEL_AUTH",
        "NCCL_x_secret",
        "SLURM_JWT",
        "PMIX_SERVER_URI",
        "OMPI_ARGV",
        "FI_S3_KEY",
    ]
    env = (
        kept
        | dict.fromkeys(secret, "hunter2")
        | {"NCCL_EXPORT_TO": "https://me:hunter2@example.org"}
    )
    bench.run(
        [*bench.script("train(0, 1)"), "--password=hunter2"],
        env=env,
        preexec_fn=lambda: os.umask(0),
    )
    settings = bench.why("--all")["ranks"][0]["settings"]
    assert settings.pop("NCCL_PROFILER_PLUGIN").startswith("/")
    assert settings == kept
    for path in [bench.recording, *bench.recording.rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_the_exit_command_reads_the_finished_recording_and_leaves_the_result_alone(bench):
    report = f'{RINGSIDE} report "$RINGSIDE_RECORDING" --json --agent "$RINGSIDE_AGENT"'
    hook = f'{report} > report.json; echo "$RINGSIDE_JOB_PID [$LD_PRELOAD]"; exit 9'
    job = marking_job(bench, "\nblip('step'); print(os.getpid()); sys.exit(3)")
    bench.run(job)
    result = bench.run(job, "--on-exit", hook)
    pid = int(result.stdout)
    assert result.returncode == 3
    assert result.stderr == f"{pid} []\nringside: the --on-exit command exited with status 9\n"
    processes = json.loads((bench.directory / "report.json").read_text())["processes"]
    assert [process["pid"] for process in processes] == [pid]
    assert (
        "has no folder other"
        in execute(RINGSIDE, "report", bench.recording, "--agent=other").stderr
    )


def test_the_exit_command_outlives_a_kill_of_the_group(bench):
    run = bench.start(["sh", "-c", "sleep 0.2; echo; sleep 60"], "--on-exit", "touch done")
    run.stdout.readline()
    bench.kill(run)
    eventually((bench.directory / "done").exists)


def test_an_interrupt_ends_the_wait_for_the_exit_command(bench):
    hook = "touch begun; for _ in $(seq 600); do [ -e go ] && break; sleep 0.1; done; touch done"
    run = bench.start(["true"], "--on-exit", hook)
    eventually((bench.directory / "begun").exists)
    run.send_signal(signal.SIGINT)
    assert run.wait(30) == 0 and "goes on in the background" in run.errors()
    (bench.directory / "go").touch()
    eventually((bench.directory / "done").exists)
