"""A server without requests is no hang, and a hang is no idle server."""

import os
import signal
import textwrap
import time

import pytest

from harness import KILL_AT_STALL, PLUGIN, eventually, first_finding

# Rank 0 is the root, and runs `wait` while the others wait in its fourth call.
JOB = """
import asyncio, http.server, multiprocessing, queue, select, socket, threading

def listen():
    return socket.create_server(("127.0.0.1", 0))

def beside(work):
    threading.Thread(target=work, daemon=True).start()

{before}
rank = fork_ranks(3)
world = Communicator(load(), rank, 3)
world.complete(3, func="{function}")
if rank != 0:
    world.get_stuck(func="{function}")
    hang()
{wait}
hang()
"""
IDLE = {
    "accept": "listen().accept()",
    "select": "door = listen(); select.select([door], [], [])",
    "http": "http.server.HTTPServer(('127.0.0.1', 0), None).serve_forever()",
    "asyncio": """
        async def main():
            await (await asyncio.start_server(None, sock=listen())).serve_forever()
        asyncio.run(main())
    """,
    "client": """
        door = listen()
        client = socket.create_connection(door.getsockname())
        door.accept()[0].recv(1)
    """,
    "input": "os.dup2(os.pipe()[0], 0); input()",
    "queue": "beside(listen().accept); queue.Queue().get()",
    "polled queue": "beside(listen().accept)\nwhile queue.Queue().empty(): time.sleep(0.02)",
    "named pipe": "os.mkfifo('requests'); os.read(os.open('requests', os.O_RDWR), 1)",
}
HUNG = {
    "sleep": "beside(listen().accept)",
    "lock": "beside(listen().accept); lock = threading.Lock(); lock.acquire(); lock.acquire()",
    "worker": "beside(listen().accept); multiprocessing.Queue().get()",
    "polling that nobody ends": "while True: time.sleep(0.02)",
    "queue that nobody fills": "queue.Queue().get()",
    "own connection": "door = listen(); socket.create_connection(door.getsockname()).recv(1)",
}


def server(bench, wait, function="Broadcast", before=""):
    return bench.script(JOB.format(wait=textwrap.dedent(wait), function=function, before=before))


def is_idle(verdict):
    return not verdict["findings"] and any(
        note.startswith("rank 0 ") and "waiting for requests" in note for note in verdict["notes"]
    )


def wait_until_idle(bench):
    eventually(lambda: "is waiting for requests" in bench.why_text().stdout)


def assert_is_left_alone(bench, job):
    run = bench.start(job, *KILL_AT_STALL)
    wait_until_idle(bench)
    # The judge looks once more, and its stacks have then restarted the root's system call.
    time.sleep(2)
    assert is_idle(bench.why())
    run.terminate()
    assert (run.wait(60), run.errors()) == (-signal.SIGTERM, "")
    assert is_idle(bench.why())


@pytest.mark.parametrize("how", IDLE)
def test_an_idle_server_is_left_alone(bench, how):
    assert_is_left_alone(bench, server(bench, IDLE[how]))


def test_requests_may_come_through_the_parent_process(bench):
    before = """
requests = multiprocessing.Queue()
def fork_ranks(count):
    for rank in range(count):
        if os.fork() == 0:
            return rank
    listen().accept()
"""
    run = bench.start(server(bench, "requests.get()", before=before), *KILL_AT_STALL)
    wait_until_idle(bench)
    assert (run.poll(), run.errors()) == (None, "")


@pytest.mark.parametrize("how", HUNG)
def test_a_root_that_waits_for_something_else_is_absent(bench, how):
    assert "HANG  rank 0" in bench.run(server(bench, HUNG[how]), *KILL_AT_STALL).stderr
    assert first_finding(bench.why()) == ("absent", [0])


def test_a_rank_that_listens_is_absent_from_an_all_reduce(bench):
    bench.run(server(bench, IDLE["accept"], "AllReduce"), *KILL_AT_STALL)
    assert first_finding(bench.why()) == ("absent", [0])


def test_a_hang_counts_from_the_end_of_the_idle_spell(bench):
    wait = """
        door = listen()
        while not os.path.exists("request"):
            select.select([door], [], [], 0.1)
    """
    run = bench.start(server(bench, wait), *KILL_AT_STALL)
    wait_until_idle(bench)
    time.sleep(1)
    (bench.directory / "request").touch()
    requested = time.monotonic()
    assert run.wait(60) == -signal.SIGTERM
    since_request = time.monotonic() - requested
    [finding] = bench.why()["findings"]
    assert (finding["kind"], finding["culprits"]) == ("absent", [0])
    assert 1 <= finding["evidence"]["stalled_seconds"] <= since_request


@pytest.mark.parametrize("rank", [0, 2])
def test_a_rank_that_dies_while_the_server_is_idle_is_dead(bench, rank):
    run = bench.start(server(bench, IDLE["accept"]), *KILL_AT_STALL)
    wait_until_idle(bench)
    os.kill(bench.why("--all")["ranks"][rank]["pid"], signal.SIGKILL)
    run.wait(60)
    assert [(each["kind"], each["culprits"]) for each in bench.why()["findings"]] == [
        ("dead", [rank])
    ]


def test_a_server_that_is_stopped_before_any_stacks_were_taken_has_no_finding(bench):
    run = bench.start(server(bench, "print(flush=True); " + IDLE["accept"]))
    run.stdout.readline()
    time.sleep(1.8)
    os.killpg(run.pid, signal.SIGTERM)
    run.wait(60)
    assert (run.errors(), bench.why()["findings"]) == ("", [])


def test_why_tells_an_idle_server_without_an_agent(bench):
    env = {"NCCL_PROFILER_PLUGIN": PLUGIN, "RINGSIDE_OUTPUT": bench.recording}
    bench.spawn(server(bench, IDLE["accept"]), env=env)
    wait_until_idle(bench)
    assert is_idle(bench.why())
