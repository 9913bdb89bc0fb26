"""What the agent polls, and the threads' perf counters."""

import json
import os
from itertools import pairwise

import pytest

from harness import RINGSIDE, execute, in_namespaces
from kernel import INSTRUCTIONS, permits_perf_event
from profiles import CONTAINER, SAMPLED_JOB, Trace, by_name, marking_job, needs_perf

MEBIBYTE = 1 << 20


def test_a_process_is_measured_as_the_kernel_counts_it(bench):
    job = marking_job(
        bench,
        """
        import json, resource
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        if os.fork() == 0:
            burn(0.4)
            os._exit(0)
        memory = bytearray(b"x") * (200 << 20)
        with open(os.devnull, "wb") as sink:
            sink.write(memory)
        burn(0.4)
        for _ in range(100):
            time.sleep(0.001)
        os.wait()
        used = resource.getrusage(resource.RUSAGE_SELF)
        waited = int(open("/proc/self/schedstat").read().split()[1]) / 1e9
        print(json.dumps([os.getpid(), used.ru_utime, used.ru_minflt, used.ru_nvcsw, waited]))
        time.sleep(0.5)
        os._exit(0)
        """,
    )
    pid, user, faults, switches, waited = json.loads(bench.record(job, "--metrics-period", "0.05"))
    metrics = by_name(entry for entry in bench.report()["metrics"] if entry["pid"] == pid)
    assert metrics["CPU time in user code"]["total"] == pytest.approx(user, abs=0.05)
    assert metrics["minor faults"]["total"] == pytest.approx(faults, rel=0.05)
    assert metrics["voluntary context switches"]["total"] == pytest.approx(switches, abs=10)
    assert metrics["run-queue wait"]["total"] == pytest.approx(waited, rel=0.2) and waited > 0.1
    assert 200 * MEBIBYTE < metrics["resident memory"]["maximum"] < 300 * MEBIBYTE
    assert metrics["written"]["total"] == pytest.approx(200 * MEBIBYTE, rel=0.001)
    # Perfetto has the rate, which adds up to the same.
    points = Trace(bench.export("perfetto")).counters["written"]
    assert sum(
        rate * (until - time) / 1e9 for (time, rate), (until, _) in pairwise(points)
    ) == pytest.approx(200 * MEBIBYTE, rel=0.001)


def test_a_nodes_network_infiniband_and_frequency_are_measured(bench):
    cpu = min(os.sched_getaffinity(0))
    port = bench.directory / "sys/class/infiniband/mlx5_0/ports/1/counters"
    frequency = bench.directory / f"sys/devices/system/cpu/cpu{cpu}/cpufreq"
    for directory in (port, frequency):
        directory.mkdir(parents=True)
    (port / "port_xmit_data").write_text("5000\n")
    (port / "port_rcv_data").write_text("77\n")
    (frequency / "scaling_cur_freq").write_text("3000000\n")
    job = marking_job(
        bench,
        f"""
        import fcntl, socket, struct
        def replace(path, text):
            open(path + ".new", "w").write(text)
            os.rename(path + ".new", path)
        time.sleep(0.5)
        replace("{port}/port_xmit_data", "6000")
        replace("{frequency}/scaling_cur_freq", "1200000")
        own = socket.socket(type=socket.SOCK_DGRAM)
        SIOCSIFFLAGS, IFF_UP = 0x8914, 1
        fcntl.ioctl(own, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        own.bind(("127.0.0.1", 0))
        own.sendto(bytes(50_000), own.getsockname())
        """,
    )
    node = [
        *in_namespaces("--mount", "--net"),
        "sh",
        "-c",
        'mount --bind sys /sys && exec "$@"',
        "-",
    ]
    assert (
        execute(
            *node, *bench.wrap(job, "--without", "processes,devices"), cwd=bench.directory
        ).returncode
        == 0
    )
    metrics = by_name(bench.report()["metrics"])
    assert set(metrics) == {"mlx5_0:1 sent", "lo sent", "lo received", f"CPU {cpu} frequency"}
    assert metrics["mlx5_0:1 sent"]["total"] == 4000
    assert metrics["lo sent"]["total"] == pytest.approx(50_000, abs=200)
    assert (
        metrics[f"CPU {cpu} frequency"]["maximum"],
        metrics[f"CPU {cpu} frequency"]["last"],
    ) == (3e9, 1.2e9)


def test_counters_cover_each_threads_whole_life(bench):
    needs_perf()
    bench.record([SAMPLED_JOB, "touch-pages"], "--counters", "Page-Faults,task-clock")
    rows = bench.query("""SELECT threads.name, series.name, MAX(value) FROM points JOIN series ON series.id = series_id
        JOIN threads ON threads.id = thread_id GROUP BY series.id""")
    totals = {(thread, name): value for thread, name, value in rows}
    assert totals["few", "page-faults"] == pytest.approx(500, abs=20)
    assert totals["many", "page-faults"] == pytest.approx(4000, abs=20)
    assert 0.2 <= totals["many", "task-clock"] < 0.6
    assert "page-faults: standin-sampled-job" in bench.output("report")


def test_hardware_counters_count_where_there_are_any(bench):
    result = bench.run([SAMPLED_JOB, "touch-pages"], "--counters", "instructions")
    assert result.returncode == 0
    if not permits_perf_event(INSTRUCTIONS):
        assert "instructions is not counted" in result.stderr
        pytest.skip(result.stderr.strip())
    assert bench.query(
        "SELECT MAX(value) > 1e7 FROM points JOIN series ON id = series_id WHERE name = 'instructions'"
    ) == [(1,)]


def test_a_counter_that_is_forbidden_does_not_hold_up_the_job(bench):
    result = execute(CONTAINER, *bench.wrap(["echo", "ran"], "--counters", "task-clock"))
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert "task-clock is not counted" in result.stderr and "seccomp" in result.stderr


def test_doctor_gives_a_remedy_for_what_a_container_forbids():
    result = execute(CONTAINER, RINGSIDE, "doctor", "--json")
    checks = {check["subject"]: check for check in json.loads(result.stdout)["checks"]}
    assert (result.returncode, checks["recording"]["works"]) == (0, "yes")
    assert (checks["running samples"]["works"], checks["counters"]["works"]) == ("partly", "no")
    assert all(check["remedy"] for check in checks.values() if check["works"] != "yes")
