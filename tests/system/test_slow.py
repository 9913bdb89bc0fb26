"""Why a job is slow: real processes that wait for each other, and real captures."""

import re

import pytest

from harness import BUILD, first_finding
from test_captures import planted, replay

# Ranks whose collectives end when all have come. `before(step)` is the host's work, and
# `on_gpu(step)` what the GPU does before the collective's kernel.
JOB = """
import multiprocessing
barrier = multiprocessing.Barrier(3)
rank = fork_ranks(3)
os.environ["RANK"] = str(rank)
world = Communicator(load(), rank, 3, name=b"dp\\x1b[31m")

def steps(count, before=lambda step: None, on_gpu=lambda step: None):
    for step in range(count):
        time.sleep(0.01)
        before(step)
        call = world.enqueue()
        on_gpu(step)
        kernel = world.start_kernel(call)
        barrier.wait()
        world.plugin.stop(kernel)
    world.close()
"""


def slowness_of(verdict):
    return verdict["findings"][0]["evidence"]["slowness"]


def differences(verdict):
    return {each["kind"]: each for each in slowness_of(verdict)["differences"]}


def test_a_late_host_is_traced_to_its_python_function(bench):
    source = """
def tokenize():
    time.sleep(0.1)

def load_batch(step):
    if rank == 1:
        tokenize()

steps(12, load_batch)
"""
    result = bench.run(bench.script(JOB + source), "--sample")
    verdict = bench.why()
    assert first_finding(verdict) == ("late-host", [1])
    assert verdict["findings"][0]["waiting"] == [0, 2]
    stack = differences(verdict)["stack"]
    assert re.fullmatch(r"tokenize \(job0\.py:\d+\)", stack["what"])
    assert stack["own"] > 0.5 > 0.01 > stack["usual"]
    assert (result.returncode, result.stderr.count("SLOW  rank 1")) == (0, 1)
    assert "tokenize" in result.stderr
    assert "\x1b" not in result.stderr


def test_a_slow_worker_is_traced_to_its_python_function(bench):
    source = """
def decode():
    time.sleep(0.1 if rank == 2 else 0)

requests, batches = multiprocessing.SimpleQueue(), multiprocessing.SimpleQueue()
if os.fork() == 0:
    while requests.get():
        batches.put(decode())
    os._exit(0)

steps(12, lambda step: (requests.put(True), batches.get()))
requests.put(False)
os.wait()
"""
    bench.run(bench.script(JOB + source), "--sample")
    verdict = bench.why()
    assert first_finding(verdict) == ("late-host", [2])
    assert differences(verdict)["worker-stack"]["what"].startswith("decode (job0.py:")


def test_a_region_shows_what_a_late_rank_did(bench):
    source = f"""
user = ctypes.CDLL("{BUILD}/lib/libringside.so")

def log(step):
    user.ringside_region_begin(b"log to the server")
    time.sleep(0.1 if rank == 0 else 0)
    user.ringside_region_end()

steps(12, log)
"""
    bench.run(bench.script(JOB + source))
    verdict = bench.why()
    assert first_finding(verdict) == ("late-host", [0])
    assert differences(verdict)["region"]["what"] == "log to the server"
    assert "--sample" in verdict["findings"][0]["next"]


def test_a_gpu_that_is_late_now_and_then_and_when_it_began(bench):
    source = """
def throttle(step):
    if rank == 2 and step >= 40 and step % 3 == 1:
        print(time.time())
        time.sleep(0.3)

steps(60, on_gpu=throttle)
"""
    first = float(bench.run(bench.script(JOB + source)).stdout.split()[0])
    verdict = bench.why()
    assert first_finding(verdict) == ("late-gpu", [2])
    assert "now and then" in verdict["findings"][0]["summary"]
    assert slowness_of(verdict)["began"] == pytest.approx(first, abs=0.25)
    assert slowness_of(verdict)["late_periods"] == 7


def test_equal_buckets_are_one_step(bench):
    source = """
def compute(bucket):
    if bucket % 3 == 0:
        time.sleep(0.2 if rank == 0 else 0.1)

steps(27, compute)
"""
    bench.run(bench.script(JOB + source))
    verdict = bench.why()
    assert first_finding(verdict) == ("late-host", [0])
    assert slowness_of(verdict)["late_periods"] == slowness_of(verdict)["periods"] == 7


def test_a_slow_job_pages_nobody(bench):
    source = "steps(10, lambda step: time.sleep(0.1 if rank == 1 else 0))"
    result = bench.run(bench.script(JOB + source), "--on-verdict", "touch paged")
    assert "SLOW" in result.stderr
    assert not (bench.directory / "paged").exists()


@pytest.mark.parametrize("name", ["host-straggler-4", "gpu-straggler-4"])
def test_a_captured_straggler_is_named_also_on_one_node(bench, name):
    replay(bench, name, "--without-proxy-events")
    verdict = bench.why()
    assert first_finding(verdict) == planted(name)
    assert slowness_of(verdict)["delay_seconds"] == pytest.approx(0.15, abs=0.02)


@pytest.mark.parametrize("name", ["host-straggler-4", "gpu-straggler-4"])
def test_a_captured_straggler_is_named_from_proxy_events_alone(bench, name):
    replay(bench, name, env={"RINGSIDE_KERNEL_EVENTS": "off"})
    verdict = bench.why()
    assert first_finding(verdict) == planted(name)
    assert slowness_of(verdict)["delay_seconds"] == pytest.approx(0.15, abs=0.02)


@pytest.mark.parametrize("kernel_events", ["on", "off"])
def test_a_slow_link_has_its_rate_and_its_start(bench, kernel_events):
    replay(bench, "net-slow-4", env={"RINGSIDE_KERNEL_EVENTS": kernel_events})
    verdict = bench.why()
    assert first_finding(verdict) == planted("net-slow-4")
    (link,) = slowness_of(verdict)["links"]
    assert (link["sender"], link["receiver"], link["channels"]) == (2, 3, [0, 1])
    # The capture's sends were held to 10 MB/s, over both channels.
    assert 4e6 < link["bytes_per_second"] < 12e6 < link["usual_bytes_per_second"]
    assert slowness_of(verdict)["began"] is not None
    assert slowness_of(verdict)["gain"] > 0.6


@pytest.mark.parametrize("is_server", [True, False])
def test_a_root_is_late_unless_it_waits_for_requests(bench, is_server):
    source = f"""
import functools, select, socket
door = socket.create_server(("127.0.0.1", 0))
world.enqueue = functools.partial(world.enqueue, func="Broadcast")

def get_input(step):
    if rank == 0:
        select.select([door] if {is_server} else [], [], [], 0.2)

steps(14, get_input)
"""
    bench.run(bench.script(JOB + source))
    verdict = bench.why()
    assert first_finding(verdict) == (None if is_server else ("late-host", [0]))
    assert any(note.endswith("waits for requests") for note in verdict["notes"]) == is_server


def test_lateness_of_a_few_milliseconds_in_all_is_no_finding(bench):
    source = """
for step in range(30):
    time.sleep(0.002 if rank == 1 else 0)
    kernel = world.start_kernel(world.enqueue())
    barrier.wait()
    world.plugin.stop(kernel)
world.close()
"""
    # Each on a GPU of its own, or the delay would pass for a turn on a shared one.
    own_gpu = f"""
os.environ["STANDIN_BUS_ID"] = f"0000:1{{rank}}:00.0"
ctypes.CDLL("{BUILD}/lib/standin-cuda/libcuda.so.1")
world = """
    bench.record(bench.script(JOB.replace("\nworld = ", own_gpu) + source))
    verdict = bench.why()
    assert (verdict["findings"], verdict["notes"]) == ([], [])
