"""Ringside as the first process of containers like Docker's, which share only a volume."""

import os
import re
import signal
from pathlib import Path

from harness import KILL_AT_STALL, first_finding, in_namespaces

ENTER = """hostname "pod$RANK" && mount -t tmpfs -o size=64m none /dev/shm &&
    exec setpriv --bounding-set=-all --inh-caps=-all --no-new-privs "$@" """


def start_pod(bench, rank, job, *options):
    container = in_namespaces("--pid", "--fork", "--mount-proc", "--uts", "--ipc", "--net")
    command = [*container, "sh", "-c", ENTER, "-", *bench.wrap(job, *options)]
    return bench.spawn(command, env={"RANK": rank, "RINGSIDE_KERNEL_EVENTS": "auto"})


def test_a_hang_gets_one_verdict_and_fails_every_pod(bench):
    job = bench.script("""
        def save_checkpoint():
            hang()
        train(int(os.environ["RANK"]), 2, absent=1, instead=save_checkpoint, nodes=2)
    """)
    pods = [start_pod(bench, rank, job, *KILL_AT_STALL) for rank in range(2)]
    assert [pod.wait(60) for pod in pods] == [128 + signal.SIGTERM] * 2
    logs = "".join(pod.errors() for pod in pods)
    assert re.findall(r"HANG  rank (\d) \((\w+),", logs) == [("1", "pod1")]
    assert "save_checkpoint" in logs
    verdict = bench.why()
    assert first_finding(verdict) == ("absent", [1])


def test_stopping_the_container_reaches_the_job(bench):
    job = bench.script("""
        signal.signal(signal.SIGTERM, lambda *_: os._exit(7))
        Communicator(load(), 0, 1).complete(3)
        print("ready")
        hang()
    """)
    pod = start_pod(bench, 0, job)
    assert pod.stdout.readline() == "ready\n"
    first_process = Path(f"/proc/{pod.pid}/task/{pod.pid}/children").read_text()
    os.kill(int(first_process), signal.SIGTERM)
    assert pod.wait(60) == 7
    assert "1 rank made 3 calls" in bench.why_text().stdout
