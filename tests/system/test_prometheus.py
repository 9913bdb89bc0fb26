"""The agent's metrics, read as Prometheus and node_exporter read them. All is on loopback."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import stat
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from harness import KILL_AT_STALL, ROOT, agent_of, eventually, execute, is_running

HUNG = "train({rank}, absent=2)"
UNTIL_TOLD = """
    world = Communicator(load(), int(os.environ.get("RANK", 0)), 2)
    world.complete(3)
    sys.stdin.read()
    world.close()
"""
needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus")


def samples_in(text, name):
    """Pairs of labels and value."""
    return [
        (dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
        for labels, value in re.findall(rf"^ringside_{name}{{(.*)}} (\S+)$", text, re.MULTILINE)
    ]


def by_rank(text, name):
    return {labels["rank"]: value for labels, value in samples_in(text, name)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def fetch(port, path="/metrics"):
    with contextlib.suppress(OSError):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return direct.open(f"http://127.0.0.1:{port}{path}", timeout=20).read().decode()
    return ""


def listeners_of(pid):
    """As /proc/net/tcp writes their addresses."""
    own = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            own.add(os.readlink(descriptor))
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


def server_of(run):
    agent = agent_of(run)
    children = execute("ps", "-o", "pid=,comm=", "--ppid", agent).stdout
    return int(re.findall(r"(\d+) rs-metrics", children)[0])


def start_until_told(bench, *options, **keywords):
    return bench.start(bench.script(UNTIL_TOLD), *options, stdin=-1, **keywords)


def finish(run):
    run.stdin.close()
    assert run.wait(60) == 0


def test_the_textfile_ends_with_exact_totals(bench):
    job = """
        world = Communicator(load(), fork_ranks(2), 2)
        world.complete(1500, count=100)
        call = world.enqueue(func="Broadcast", count=7)
        time.sleep(0.3)
        world.run_kernel(call)
        world.close()
        sys.exit(world.rank)
    """
    bench.record(bench.script(job), "--prometheus-file", "node-%rank%.prom", umask=0o077)
    [path] = bench.directory.glob("node*")
    assert (path.name, stat.S_IMODE(path.stat().st_mode)) == ("node-0.prom", 0o644)
    text = path.read_text()

    def of_rank_1(name):
        return {
            labels["function"]: value
            for labels, value in samples_in(text, name)
            if labels["rank"] == "1"
        }

    assert of_rank_1("calls_total") == {"AllReduce": 1500, "Broadcast": 1}
    assert of_rank_1("call_bytes_total") == {"AllReduce": 600_000, "Broadcast": 28}
    assert 0.3 <= of_rank_1("call_seconds_total")["Broadcast"] < 60
    assert by_rank(text, "rank_failures_total") == {"0": 0, "1": 1}
    assert by_rank(text, "rank_up") == {"0": 0, "1": 0}
    assert [value for _, value in samples_in(text, "running")] == [0]


@pytest.mark.parametrize("size", [3, 1])
def test_workers_that_inherit_one_rank_have_their_own_series(bench, size):
    job = f"""
        worker = fork_ranks(3)
        # The first is seen alone.
        while worker > 0 and "calls_total" not in os.popen("cat node.prom 2>&-").read():
            time.sleep(0.05)
        world = Communicator(load(), worker % {size}, {size}, identifier=1 + worker // {size})
        world.complete(worker + 1)
        world.close()
        open(f"done{{worker}}", "w").close()
        while not all(os.path.exists(f"done{{other}}") for other in range(3)):
            time.sleep(0.05)
    """
    run = bench.start(bench.script(job), "--prometheus-file", "node.prom", env={"SLURM_PROCID": 1})
    assert run.wait(60) == 0
    samples = samples_in((bench.directory / "node.prom").read_text(), "calls_total")
    assert sorted(value for _, value in samples) == [1, 2, 3]
    assert len({(labels["rank"], labels.get("worker")) for labels, _ in samples}) == 3
    assert all(int(labels["rank"]) == (value - 1) % size for labels, value in samples)


def test_labels_are_bounded_and_counters_only_grow(bench):
    job = """
        plugin = load()
        for rank in range(270):
            if os.fork() == 0:
                os.environ["RANK"] = str(rank)
                short = Communicator(plugin, 0, 1, identifier=rank + 1)
                short.complete()
                short.close()
                os._exit(0)
            os.wait()
        for number in range(10_000):
            short = Communicator(plugin, 0, 1, identifier=1000 + number, name=b"c%d" % number)
            short.complete()
            short.close()
    """
    path = bench.directory / "node.prom"
    run = bench.start(bench.script(job), "--prometheus-file", path)
    seen = {}

    def has_ended():
        ended = run.poll() is not None
        text = path.read_text() if path.exists() else ""
        now = dict(re.findall(r"^(\w+_total{.*}) (\S+)$", text, re.MULTILINE))
        assert all(float(now[series]) >= float(value) for series, value in seen.items())
        seen.update(now)
        return ended and samples_in(text, "running")[0][1] == 0

    eventually(has_ended, 90)
    calls = by_rank(path.read_text(), "calls_total")
    assert (len(calls), calls["other"], sum(calls.values())) == (257, 14, 10_270)


@needs_prometheus
def test_agents_share_a_textfile_that_keeps_the_finding(bench):
    bench.recording = bench.directory / os.fsdecode(b'a"} 1\nb\\\xff')
    path = bench.directory / "node.prom"
    job = bench.script(HUNG.format(rank="int(os.environ['RANK'])"))
    options = ("--stall-after", "3", *KILL_AT_STALL[2:], "--prometheus-file", path)
    runs = [bench.start(job, *options, env={"RANK": rank}) for rank in range(4)]

    def has_all_ranks():
        text = path.read_text() if path.exists() else ""
        return text if len(by_rank(text, "calls_total")) == 4 else None

    texts = [eventually(has_all_ranks)]
    for run in runs:
        run.wait(60)
    texts.append(path.read_text())
    for text in texts:
        result = execute("promtool", "check", "metrics", input=text)
        assert (result.returncode, result.stderr) == (0, "")
    [(labels, _)] = samples_in(texts[1], "last_finding_timestamp_seconds")
    assert (labels["kind"], labels["culprits"]) == ("absent", "2")
    assert labels["recording"] == 'a\\"} 1\\\\x0ab\\\\\ufffd'


def test_the_port_is_on_loopback_and_only_if_asked_for(bench):
    port = free_port()
    plain, serving = start_until_told(bench), start_until_told(bench, "--prometheus-listen", port)
    eventually(lambda: by_rank(fetch(port), "calls_total") == {"0": 3})
    eventually(lambda: len(bench.folders()) == 2)
    assert len(samples_in(fetch(port), "running")) == 1
    assert listeners_of(agent_of(plain)) == []
    assert listeners_of(agent_of(serving)) == [f"0100007F:{port:04X}"]
    assert fetch(port, "/") == ""
    server = server_of(serving)
    os.kill(agent_of(serving), signal.SIGKILL)
    eventually(lambda: not is_running(server))


def test_agents_share_a_port_and_take_it_over(bench):
    port = free_port()
    runs = []
    for rank in range(2):
        runs.append(start_until_told(bench, "--prometheus-listen", port, env={"RANK": rank}))
        eventually(lambda: len(by_rank(fetch(port), "calls_total")) == len(runs))
    assert fetch(port).count("# TYPE ringside_calls_total") == 1
    finish(runs[0])
    eventually(lambda: by_rank(fetch(port), "calls_total") == {"1": 3})
    finish(runs[1])
    assert [run.errors() for run in runs] == ["", ""]


def test_a_taken_port_and_stuck_clients_harm_nothing(bench):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        run = start_until_told(bench, "--prometheus-listen", f"localhost:{port}")
        eventually(run.errors)
    eventually(lambda: fetch(port))
    os.kill(server_of(run), signal.SIGKILL)
    with contextlib.ExitStack() as clients:
        for number in range(80):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", port)))
            client.sendall(b"GET /metrics HTTP/1.1\r\nHost"[: number % 30])
        eventually(lambda: by_rank(fetch(port), "calls_total") == {"0": 3})
        server = server_of(run)
        finish(run)
    assert not is_running(server)
    assert run.errors() == (
        f"ringside: cannot listen on 127.0.0.1:{port}: Address already in use; "
        "the job goes on, but metrics are missing\n"
    )


@pytest.mark.parametrize("address", ["0", "65536", "node3:9400", ":9400", "1:9400", "::1:9400"])
def test_a_wrong_address_is_refused(bench, address):
    result = bench.run(["true"], "--prometheus-listen", address)
    assert result.returncode == 2
    assert f"{address} is not PORT, IPV4:PORT or [IPV6]:PORT" in result.stderr


@pytest.mark.parametrize(
    ("name", "cause"), [("missing/node.prom", "No such file"), ("pipe", "not a regular file")]
)
def test_a_textfile_that_cannot_be_written_is_told_once(bench, name, cause):
    os.mkfifo(bench.directory / "pipe")
    result = bench.run(["true"], "--prometheus-file", name)
    assert result.returncode == 0
    assert cause in result.stderr and result.stderr.count("\n") == 1


@needs_prometheus
def test_prometheus_raises_the_alerts_of_the_manual(bench):
    target, port = free_port(), free_port()
    [rules] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/monitoring.md").read_text(), re.DOTALL)
    (bench.directory / "rules.yml").write_text(rules.replace("> 120", "> 1"))
    configuration = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [
            {"job_name": "ringside", "static_configs": [{"targets": [f"127.0.0.1:{target}"]}]}
        ],
    }
    (bench.directory / "prometheus.yml").write_text(json.dumps(configuration))
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    bench.spawn(["prometheus", *options, f"--web.listen-address=127.0.0.1:{port}"])
    job = bench.script(HUNG.format(rank="fork_ranks(4)"))
    bench.start(job, "--stall-after", "2", "--prometheus-listen", target)

    def alerts():
        answer = fetch(port, "/api/v1/query?query=" + urllib.parse.quote("ALERTS"))
        found = [each["metric"] for each in json.loads(answer)["data"]["result"]] if answer else []
        return {(each["alertname"], each.get("culprits")) for each in found}

    eventually(lambda: alerts() == {("JobWaits", None), ("JobHasFinding", "2")}, 60)
    waiting = by_rank(fetch(target), "waiting_seconds")
    assert [rank for rank, seconds in waiting.items() if seconds == 0] == ["2"]
    assert by_rank(fetch(target), "no_progress_seconds")["2"] > 1
