"""Verdicts on jobs of real PyTorch that Ringside has not started."""

import os
import signal
import sys
from pathlib import Path

import pytest

from harness import BUILD, RINGSIDE, eventually, execute, first_finding, process_state
from leftovers import finding_in, ras_json, recorders, save_dumps, unpack, why, why_text
from torch_jobs import LOOPBACK, free_port, on_each_release, on_newest, script


def start_ranks(bench, python, source, ranks=3):
    """Returns the launcher once each rank has made a collective. The ranks learn their numbers by
    fork, and so have none in the environment that they started with."""
    prelude = f"rank = start_ranks({ranks}); all_reduce(); say(os.getpid())"
    job = bench.spawn(script(bench, python, source, prelude), env=LOOPBACK)
    job.pids = sorted(int(job.stdout.readline()) for _ in range(ranks))
    return job


def once_settled(job, expected):
    """A rank may still be on its way to where it will stay."""
    return eventually(
        lambda: first_finding(verdict := why("--pid", job.pid)) == expected and verdict, timeout=60
    )


@on_each_release
def test_a_hung_job_is_explained_and_can_go_on(bench, python):
    source = """
        if rank == 1:
            os.mkfifo("shard")
            open("shard")
        all_reduce()
        say("done")
    """
    job = start_ranks(bench, python, source)
    finding = once_settled(job, ("absent", [1]))["findings"][0]
    assert "is in no call, while others wait in AllReduce" in finding["summary"]
    assert finding["evidence"]["ranks"][0]["blocked"].startswith(f"opening {bench.directory}/shard")
    assert finding["confidence"] == "likely"

    # The helpers have process groups of their own, and so are left at work.
    killed = bench.spawn([RINGSIDE, "why", "--pid", job.pid], env={"TMPDIR": bench.directory})
    eventually(lambda: list(bench.directory.glob("ringside-*/*-*")))
    bench.kill(killed)
    eventually(lambda: not list(bench.directory.glob("ringside-*")))
    (bench.directory / "shard").open("w").close()
    assert job.communicate(timeout=60)[0] == "done\n" * 3 and job.returncode == 0


FAULTS = {
    "deadlock": ("dist.recv(torch.ones(1), src=[1, 2, 1][rank])", [1, 2]),
    "mismatch": ("dist.barrier() if rank != 2 else dist.monitored_barrier()", [2]),
    "stuck": ("open(dead_file())", [0, 1, 2]),
}


@on_newest
@pytest.mark.parametrize("kind", FAULTS)
def test_other_kinds_of_hang(bench, python, kind):
    source, culprits = FAULTS[kind]
    once_settled(start_ranks(bench, python, source), (kind, culprits))


@on_newest
def test_a_job_that_gets_on_has_no_finding_until_a_rank_is_stopped(bench, python):
    source = """
        while True:
            time.sleep(0.05 if rank == 0 else 0)
            all_reduce()
    """
    job = start_ranks(bench, python, source)

    def is_seen_to_get_on():
        verdict = why("--pid", job.pid)
        assert not verdict["findings"]
        return not verdict["cannot_tell"]

    eventually(is_seen_to_get_on, timeout=60)
    os.kill(job.pids[2], signal.SIGSTOP)
    once_settled(job, ("absent", [2]))
    assert process_state(job.pids[2])[0] == "T"


@on_newest
def test_what_torchrun_and_the_ranks_leave_behind_is_read(bench, python):
    source = """
        from torch._C._distributed_c10d import _dump_fr_trace
        with torch.profiler.profile() as profile:
            for step in range(12):
                time.sleep(0.25 if rank == 1 else 0)
                all_reduce()
        profile.export_chrome_trace(f"traces/{rank}.json")
        dist.barrier()
        dist.distributed_c10d._set_pg_timeout(timedelta(seconds=2))
        def wait_for(name):
            while not os.path.exists(name):
                time.sleep(0.05)
        try:
            # Gloo notes the end of the barrier only a little after it has returned.
            all_reduce() if rank == 0 else wait_for("dumps/trace_0")
        finally:
            Path(f"dumps/trace_{rank}").write_bytes(_dump_fr_trace())
            Path(f"dumped_{rank}").touch()
            wait_for("dumped_1")
            time.sleep(600 * rank)
    """
    for name in ("traces", "dumps"):
        (bench.directory / name).mkdir()
    job = script(bench, python, source, 'dist.init_process_group("gloo"); rank = dist.get_rank()')
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-port", free_port()]
    settings = LOOPBACK | {"TORCH_FR_BUFFER_SIZE": 100}
    result = execute(python, *torchrun, job[1], env=settings, cwd=bench.directory)
    (bench.directory / "log").write_text(result.stderr)
    assert finding_in(bench.directory / "log") == ("absent", [1]), result.stderr
    assert finding_in(bench.directory / "dumps") == ("absent", [1])
    assert finding_in(bench.directory / "traces") == ("late-host", [1])


SNAPSHOTS = {
    "mesh_stuck": ("absent", [3]),
    "fsdp_no_data": ("deadlock", [1]),
    "moe_splits": ("error", [1]),
    "device_assert": ("dead", [1]),
    "left-early": ("dead", [1]),
    "destroy-under-a-graph": ("stuck", [1]),
    "endless_kernel": ("unexplained", []),
}


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_snapshots_of_jobs_on_a_gpu(tmp_path, name):
    assert finding_in(unpack("snapshots", tmp_path) / name) == SNAPSHOTS[name]


# Ranks that use no library, for what does not depend on one.
SERVER = """
import os, socket, sys, time
with socket.create_server(("127.0.0.1", int(sys.argv[1])), reuse_port=True) as server:
    print(flush=True)
    while True:
        with server.accept()[0] as client, client.makefile("rw") as lines:
            for line in lines:
                answers = {"CLIENT": "SERVER PROTOCOL 2", "VERBOSE": open(sys.argv[2]).read()}
                print(answers.get(line.split()[0], "OK"), file=lines, flush=True)
                print(line, end="", file=open(f"asked for {sys.argv[2]}", "a"))
                if line.startswith("VERBOSE"):
                    break
"""


def start_rank(bench, rank, *command, **variables):
    """Under a wrapper, as jobs have."""
    settings = {"RANK": rank, "WORLD_SIZE": 3, "SLURM_JOB_ID": bench.directory} | variables
    wrapper = bench.spawn(["sh", "-c", '"$@"; true', "sh", *command], env=settings)
    wrapper.stdout.readline()
    return wrapper


def sleeper():
    return sys.executable, "-c", "import signal; print(); signal.pause()"


def snapshot(bench, *options, **variables):
    settings = {"SLURM_JOB_ID": bench.directory, "SLURM_PROCID": 0} | variables
    return execute(RINGSIDE, "snapshot", "-o", bench.recording, *options, env=settings)


def test_snapshots_of_several_nodes_merge_and_keep_no_secret(bench):
    nodes = [start_rank(bench, rank, *sleeper(), NCCL_TOKEN="secret") for rank in range(3)]
    assert "added 1 rank" in snapshot(bench, "--pid", nodes[0].pid).stderr
    assert "there is no data of ranks 1, 2" in why(bench.recording)["cannot_tell"]
    assert "added 3 ranks" in snapshot(bench).stderr
    verdict = why(bench.recording, "--all")
    assert first_finding(verdict) == ("stuck", [0, 1, 2]) and "secret" not in str(verdict)
    assert [int(process_state(each["pid"])[1]) for each in verdict["ranks"]] == [
        node.pid for node in nodes
    ]


def test_ras_is_asked_only_at_a_socket_of_the_jobs_own(bench):
    port = free_port()
    (bench.directory / "report").write_text(ras_json([5, 5, 4]))
    address = {"NCCL_RAS_ADDR": f"localhost:{port}"}
    start_rank(bench, 1, sys.executable, "-c", SERVER, port, "report", **address)
    other_job = start_rank(bench, 0, *sleeper(), **address)
    why("--pid", other_job.pid)
    assert not (bench.directory / "asked for report").exists()
    # Other jobs of the same user share the port.
    (bench.directory / "other").write_text(ras_json([4, 5, 5]))
    for _ in range(6):
        bench.spawn([sys.executable, "-c", SERVER, port, "other"]).stdout.readline()
    start_rank(bench, 2, *sleeper(), **address)
    snapshot(bench)
    assert (bench.directory / "asked for report").read_text().count("VERBOSE STATUS") == 2
    assert "never called AllReduce #5" in why_text(bench.recording)
    assert finding_in(bench.recording) == ("absent", [2])


# It answers as ProcessGroupNCCL does, slowly.
DUMPER = """
import os, sys, time
os.mkfifo(f"pipe{sys.argv[1]}.pipe")
pipe = os.open(f"pipe{sys.argv[1]}.pipe", os.O_RDWR)
print()
os.read(pipe, 1)
with open(f"nccl_trace_rank_{sys.argv[1]}", "rb") as saved, open(f"dump{sys.argv[1]}", "wb", 0) as dump:
    while piece := saved.read(300):
        dump.write(piece)
        time.sleep(0.02)
os.read(pipe, 1)
"""


def test_the_flight_recorder_is_asked_through_its_pipe(bench):
    ranks = recorders(3)
    for rank, recorder in enumerate(ranks):
        recorder.collective()
        recorder.collective(state="scheduled", size=9 if rank == 1 else 8)
        (bench.directory / f"dump{rank}").write_text("An earlier job's.")
    save_dumps(ranks, bench.directory)
    names = {"TORCH_NCCL_DEBUG_INFO_PIPE_FILE": "pipe", "TORCH_FR_DUMP_TEMP_FILE": "dump"}
    for rank in range(3):
        start_rank(bench, rank, sys.executable, "-c", DUMPER, rank, **names)
    snapshot(bench)
    assert finding_in(bench.recording) == ("mismatch", [1])


def test_a_snapshot_says_whose_gpu_is_idle(bench):
    for rank in range(2):
        start_rank(bench, rank, *sleeper(), WORLD_SIZE=2)
    users = [Path(f"/proc/{each.pid}/task/{each.pid}/children") for each in bench.started]
    (bench.directory / "users").write_text("".join(each.read_text() for each in users))
    (bench.directory / "step").write_text("1")
    snapshot(
        bench,
        LD_LIBRARY_PATH=BUILD / "lib/standin-nvml",
        STANDIN_USERS=bench.directory / "users",
        STANDIN_STEP=bench.directory / "step",
    )
    verdict = why(bench.recording, "--all")
    assert [rank["bus_id"] for rank in verdict["ranks"]] == ["0000:12:00.0", "0000:22:00.0"]
    assert any("idle on rank 1, and busy on rank 0" in note for note in verdict["notes"])


def test_without_ptrace_it_says_what_permission_would_add(bench):
    rank = start_rank(bench, 0, *sleeper())
    refusing = {"LD_PRELOAD": BUILD / "lib/libstandin-yama.so"}
    result = execute(RINGSIDE, "why", "--pid", rank.pid, env=refusing)
    assert result.returncode == 2 and "CAP_SYS_PTRACE" in result.stdout, result.stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [(["--pid", 4194304], "there is no process"), ([], "a PATH or --pid is required")],
)
def test_nothing_to_look_at(options, words):
    result = execute(RINGSIDE, "why", *options)
    assert result.returncode == 2 and words in result.stderr


def test_two_jobs_are_not_taken_for_one(bench):
    for port in (1, 2):
        start_rank(bench, 0, *sleeper(), MASTER_PORT=port)
    assert "2 jobs run here; choose one with --pid" in snapshot(bench).stderr
    assert not bench.recording.exists()
