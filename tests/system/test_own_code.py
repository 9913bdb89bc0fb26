"""Ranks that are held up in their own code: what they wait for, and what they have raised."""

import os
import re
import signal
import textwrap
import time
from pathlib import Path

import pytest

from harness import KILL_AT_STALL, PYTHONS, eventually, first_finding

PRELUDE = """
    import ctypes, queue, socket, subprocess, threading
    libc = ctypes.CDLL(None)
    rank = fork_ranks(3)
    world = Communicator(load(), rank, 3)
    world.complete(3)
    def block():
        os.mkfifo(f"fifo{rank}")
        open(f"fifo{rank}")
    def beside(function):
        thread = threading.Thread(target=function, daemon=True)
        thread.start()
        return thread
"""
OTHERS_WAIT = "if rank != 1:\n    world.get_stuck()\n    hang()\n"


def job_of(bench, source, python=PYTHONS[0], others_wait=False):
    text = textwrap.dedent(PRELUDE) + OTHERS_WAIT * others_wait + textwrap.dedent(source)
    return [python, bench.script(text)[1]]


def culprit_after(bench, source, python=PYTHONS[0]):
    bench.run(job_of(bench, source, python, others_wait=True), *KILL_AT_STALL)
    [finding] = bench.why()["findings"]
    assert finding["culprits"] == [1]
    return finding["evidence"]["ranks"][0]


WAITS = {
    "the thread that holds the mutex": """
        mutex = ctypes.create_string_buffer(64)
        def holder():
            libc.pthread_mutex_lock(mutex)
            held.set()
            block()
        held = threading.Event()
        beside(holder)
        held.wait()
        libc.pthread_mutex_lock(mutex)
    """,
    "the thread that holds the GIL": """
        def holder():
            os.mkfifo("fifo1")
            ctypes.PyDLL(None).open(b"fifo1", 0)
        beside(holder)
        while True:
            time.sleep(0.01)
    """,
    "another thread, perhaps this one": """
        def holder():
            block()
        beside(holder).join()
    """,
    "its child": """
        os.mkfifo("fifo1")
        subprocess.run([sys.executable, "-c", "def holder(): open('fifo1')\\nholder()"])
    """,
}


@pytest.mark.parametrize("role", WAITS)
def test_a_wait_is_followed_to_the_file_at_its_end(bench, role):
    [awaited] = culprit_after(bench, WAITS[role])["waits_for"]
    assert awaited["role"] == role
    assert "holder" in [frame["function"] for frame in awaited["stack"]]
    assert awaited["blocked"].startswith(f"opening {bench.directory}/fifo1 (")


@pytest.mark.parametrize("timeout", [None, 600])
def test_a_wait_on_a_connection_names_its_peer(bench, timeout):
    source = f"""
        server = socket.create_server(("127.0.0.1", 0))
        open("port", "w").write(str(server.getsockname()[1]))
        socket.create_connection(server.getsockname(), {timeout}).recv(1)
    """
    blocked = culprit_after(bench, source)["blocked"]
    port = (bench.directory / "port").read_text()
    assert blocked.endswith(f" its connection to 127.0.0.1 port {port}")


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("for step in range(70_000): pass\nblock()", "step"),
        ("def train(iteration):\n    block()\ntrain(69_999)", "iteration"),
        (
            "def train(global_step):\n    (lambda: global_step + block())()\ntrain(69_999)",
            "global_step",
        ),
    ],
)
def test_the_step_is_read_from_the_programs_own_variable(bench, python, source, name):
    assert culprit_after(bench, source, python)["step"] == {"variable": name, "value": 69_999}


@pytest.mark.parametrize("python", PYTHONS)
def test_an_exception_is_the_verdict_when_its_process_lives_on(bench, python):
    source = """
        def check_batch():
            raise ValueError("no label \\x1b[2J")
        threading.Thread(target=threading.Event().wait).start()
        check_batch()
    """
    exception = culprit_after(bench, source, python)["exception"]
    assert (exception["type"], exception["function"], exception["caught"]) == (
        "ValueError",
        "check_batch",
        False,
    )
    text = bench.why_text().stdout
    assert re.match(r"ERROR  rank 1 \(.*\) raised ValueError: no label \S+, at check_batch ", text)
    assert "\x1b" not in text


def test_an_exception_that_is_only_printed_is_no_error(bench):
    source = """
        ctypes.pythonapi.PyRun_SimpleString(b"raise ValueError")
        world.close()
    """
    assert bench.run(job_of(bench, source)).stderr.count("ValueError") >= 3
    assert first_finding(bench.why()) is None


def test_the_credentials_in_a_url_are_not_recorded(bench):
    bench.run(
        job_of(bench, "raise OSError('403 for https://me:' + 'pw@host/a?' + 'Signature=abc here')")
    )
    exception = bench.why()["findings"][0]["evidence"]["ranks"][0]["exception"]
    assert exception["message"] == "403 for https://*****@host/a?************* here"


def test_an_exception_that_ends_all_ranks_is_an_error(bench):
    bench.run(job_of(bench, "world.complete(int('many'))"))
    assert first_finding(bench.why()) == ("error", [0, 1, 2])
    assert "ended after ValueError: invalid literal" in bench.why_text().stdout


def test_ranks_that_all_stand_still_are_stuck_and_the_odd_one_is_named(bench):
    source = """
        def log_metrics(lock=threading.Lock()):
            with lock, lock:
                pass
        block() if rank == 2 else log_metrics()
    """
    result = bench.run(job_of(bench, source), *KILL_AT_STALL)
    assert result.returncode == -signal.SIGTERM
    assert first_finding(bench.why()) == ("stuck", [2])
    assert "  also      ranks 0, 1 stand still, at log_metrics (" in result.stderr
    groups = re.findall(r"^stack of (.*)", bench.why_text("--all").stdout, re.MULTILINE)
    assert groups == ["rank 2", "ranks 0, 1"]


def test_a_rank_that_stands_still_is_stuck_once_the_others_have_finished(bench):
    source = "block() if rank == 1 else time.sleep(5); world.close()"
    assert bench.run(job_of(bench, source), *KILL_AT_STALL).returncode == -signal.SIGTERM
    assert first_finding(bench.why()) == ("stuck", [1])


NOT_STUCK = {
    "sleeps": "time.sleep(5)",
    "polls": "while time.monotonic() < end: time.sleep(0.3)",
    "computes": "while time.monotonic() < end: pass",
    "waits with a timeout": "threading.Event().wait(5)",
    "sleeps in an event loop": "import asyncio; asyncio.run(asyncio.sleep(5))",
    "waits for a thread that polls": """
        def poll():
            while time.monotonic() < end:
                time.sleep(0.7)
        beside(poll).join()
    """,
    "waits for a child": "subprocess.run(['sleep', '5'])",
    "serves": """
        import signal
        signal.signal(signal.SIGALRM, lambda *_: (world.close(), sys.exit()))
        signal.alarm(5)
        socket.create_server(("127.0.0.1", 0)).accept()
    """,
}


@pytest.mark.parametrize("activity", NOT_STUCK)
def test_a_rank_that_is_busy_or_idle_keeps_the_job_from_being_stuck(bench, activity):
    source = textwrap.dedent("""
        import fcntl
        gate = open("gate", "w")
        if rank == 0:
            fcntl.flock(gate, fcntl.LOCK_EX)
            open("locked", "w").close()
        else:
            while not os.path.exists("locked"):
                time.sleep(0.01)
            fcntl.flock(gate, fcntl.LOCK_EX)
            world.close()
            sys.exit()
        end = time.monotonic() + 5
    """)
    bench.record(
        job_of(bench, source + textwrap.dedent(NOT_STUCK[activity]) + "\nworld.close()"),
        *KILL_AT_STALL,
    )
    assert first_finding(bench.why()) is None


WORK = {
    "reading or writing": """
        with open("checkpoint", "wb", 0) as file:
            while not os.path.exists("stop"):
                file.seek(0)
                file.write(bytes(1 << 20))
                time.sleep(0.01)
    """,
    "computing": "subprocess.run('until [ -e stop ]; do :; done', shell=True)",
}


@pytest.mark.parametrize("work", WORK)
def test_a_rank_at_work_while_the_others_wait_is_a_note_until_it_stops(bench, work):
    source = textwrap.dedent(WORK[work]) + "\nblock()"
    run = bench.start(job_of(bench, source, others_wait=True), *KILL_AT_STALL)
    eventually(lambda: f"which is {work}, at <module>" in bench.why_text().stdout)
    time.sleep(3)
    assert (run.poll(), run.errors()) == (None, "")
    (bench.directory / "stop").touch()
    assert run.wait(60) == -signal.SIGTERM
    assert first_finding(bench.why()) == ("absent", [1])


@pytest.fixture
def small_cgroup():
    """The file through which a process enters a cgroup of 64 MiB, below that of the tests."""
    lines = [line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = {controllers: path for _, controllers, path in lines}
    parent = f"memory{own['memory']}" if "memory" in own else own.get("", "")
    folder = Path(f"/sys/fs/cgroup/{parent}/ringside-test-{os.getpid()}")
    try:
        folder.mkdir()
    except OSError as error:
        pytest.skip(f"needs a cgroup of its own: {error}")
    try:
        limit = folder / ("memory.limit_in_bytes" if "memory" in own else "memory.max")
        if not limit.exists():
            pytest.skip("needs the memory controller")
        limit.write_text(str(64 << 20))
        yield folder / "cgroup.procs"
    finally:
        folder.rmdir()


def test_a_rank_that_the_kernel_kills_for_lack_of_memory_is_told_from_others(bench, small_cgroup):
    source = f"""
        open("{small_cgroup}", "w").write(str(os.getpid()))
        cache = bytes(1) * (1 << 30)
    """
    assert culprit_after(bench, source)["out_of_memory"]
    assert bench.why()["findings"][0]["evidence"]["rule"] == "out-of-memory"
