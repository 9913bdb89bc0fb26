"""Kills, and want of every kind: the job is unharmed, losses are counted, and nothing stays.

KILLS=1000 and CHILDREN=10000 give the full sizes; -s shows what was measured.
"""

import collections
import contextlib
import json
import mmap
import os
import random
import re
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest

from harness import (
    BUILD,
    KILL_AT_STALL,
    NATIVE_JOB,
    RINGSIDE,
    Bench,
    agent_of,
    eventually,
    execute,
    first_finding,
    in_namespaces,
    is_running,
)

KILLS = int(os.environ.get("KILLS", 12))
CHILDREN = int(os.environ.get("CHILDREN", 0))
NODE_LOCAL = ("/dev/shm", "/tmp", "/var/tmp")
# The words of native_job.cc's Diary.
STOP, PID, CALLS, TIMES, DIARY = 0, 1, 2, 3, 16384
SAVE_PERIOD = 0.5


def rings_of(bench):
    found = []
    for root in NODE_LOCAL:
        for rings in Path(root).glob("ringside-rings-*"):
            with contextlib.suppress(OSError):
                found += [rings] * ((rings / "folder").readlink().parent == bench.recording)
    return found


def calls_by_rank(bench):
    # A rank that was killed before it had a ring is missing, so there may be no verdict.
    ranks = json.loads(bench.why_text("--json", "--all").stdout).get("ranks", [])
    return {rank["rank"]: (rank.get("last_call") or {}).get("number", 0) for rank in ranks}


def children_of(pid):
    with contextlib.suppress(OSError):
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []


def kill_once(bench, generator):
    """Returns who was killed, and how many seconds of calls the recording alone lacked."""
    victim = generator.choice(["rank", "agent", "all"])
    trace = generator.random() < 0.5
    path = bench.directory / "diaries"
    path.write_bytes(bytes(2 * DIARY * 8))
    with path.open("r+b") as file:
        words = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
    diaries = words[:DIARY], words[DIARY:]
    run = bench.start([NATIVE_JOB, "steady", path], *["--trace"] * trace)

    def pids():
        if victim == "rank":
            return [diary[PID] for diary in diaries if diary[PID]]
        return children_of(run.pid)[:1]

    while not pids():
        assert run.poll() is None
        time.sleep(0.0002)
    # While it starts, at any time, while it saves, or while it ends.
    moment = generator.choice(["start", "any", "save", "end"])
    time.sleep(generator.uniform(0, 0.02 if moment == "start" else 1))
    if moment == "save":
        time.sleep(-time.time() % SAVE_PERIOD + generator.uniform(0, 0.01))
    target = -run.pid if victim == "all" else generator.choice(pids())
    if moment == "end":
        diaries[0][STOP] = diaries[1][STOP] = 1
        time.sleep(generator.uniform(0, 0.06))
    with contextlib.suppress(ProcessLookupError):
        os.kill(target, signal.SIGKILL)
    killed = time.monotonic_ns()
    time.sleep(generator.uniform(0, 0.1))
    diaries[0][STOP] = diaries[1][STOP] = 1
    status = run.wait(60)
    run.stdout.close()
    assert status == 0 or victim == "all"
    eventually(lambda: not any(diary[PID] and is_running(diary[PID]) for diary in diaries))

    # A copy has only what had been saved, like the recording of a node that is lost.
    copy = Bench(bench.directory / "copy")
    with contextlib.suppress(FileNotFoundError, shutil.Error):
        shutil.copytree(bench.recording, copy.recording)
    is_written = any(state.stat().st_size for state in copy.recording.glob("*/state-*"))
    saved = calls_by_rank(copy) if is_written else {}
    unsaved = [
        diary[TIMES + saved.get(rank, 0)]
        for rank, diary in enumerate(diaries)
        if saved.get(rank, 0) < diary[CALLS]
    ]

    rescue = generator.choice([["why", bench.recording], []])
    sweep = ["run", "-o", bench.directory / "next", "true"]
    if rescue:
        execute(RINGSIDE, *rescue)
    eventually(lambda: not rings_of(bench) or (execute(RINGSIDE, *sweep) and not rings_of(bench)))
    found = calls_by_rank(bench)
    traced = "SELECT rank, count(*), count(DISTINCT position) FROM calls GROUP BY rank"
    rows = {rank: counts for rank, *counts in bench.query(traced)} if trace else {}
    for rank, diary in enumerate(diaries):
        # The kill may fall between a call and its entry.
        assert found.get(rank, 0) - diary[CALLS] in (0, 1)
        if trace and diary[CALLS]:
            assert rows[rank] == [found[rank]] * 2
    return victim, max(killed - min(unsaved, default=killed), 0) / 1e9


@pytest.mark.parametrize("share", range(4))
def test_no_published_call_is_lost_to_a_sigkill(tmp_path, share):
    victims, longest = collections.Counter(), 0
    for seed in range(share, KILLS, 4):
        bench = Bench(tmp_path / f"seed-{seed}")
        bench.directory.mkdir()
        try:
            victim, lacking = kill_once(bench, random.Random(seed))
        except BaseException:
            print("seed", seed)
            bench.clean_up()
            raise
        victims[victim] += 1
        longest = max(longest, lacking)
        shutil.rmtree(bench.directory)
    print(dict(victims), f"without the node's storage, at most {longest:.2f} s were missing")


def test_a_recording_that_was_never_written_is_made_from_the_rings(bench):
    bench.recording.touch()
    run = bench.start(bench.script("train(fork_ranks(4), absent=2)"))
    assert first_finding(bench.wait_for_finding()) == ("absent", [2])
    agent = agent_of(run)
    os.kill(agent, signal.SIGSTOP)
    bench.recording.unlink()
    bench.kill(run)
    sweep = ["run", "-o", bench.directory / "next", "true"]
    eventually(lambda: execute(RINGSIDE, *sweep) and not rings_of(bench))
    assert first_finding(bench.why()) == ("absent", [2])


def test_a_death_is_timed_right_by_an_agent_that_runs_late(bench):
    job = """
        world = Communicator(load(), fork_ranks(3), 3)
        world.complete(3)
        os.write(1, b"%d %d\\n" % (world.rank, os.getpid()))
        hang()
    """
    run = bench.start(bench.script(job))
    pids = dict(map(int, run.stdout.readline().split()) for _ in range(3))
    eventually(lambda: any(bench.recording.glob("board/running-*/*")))
    agent = agent_of(run)
    eventually(lambda: Path(f"/proc/{agent}/maps").read_text().count(".ring") >= 3)
    time.sleep(0.3)
    os.kill(agent, signal.SIGSTOP)
    os.kill(pids[2], signal.SIGKILL)
    eventually(lambda: not is_running(pids[2]))
    time.sleep(1.5)
    for rank in (0, 1):
        os.kill(pids[rank], signal.SIGKILL)
    os.kill(agent, signal.SIGCONT)
    run.wait(60)
    ends = [rank["ended"] for rank in bench.why("--all")["ranks"]]
    assert min(ends[:2]) - ends[2] > 0.5


def test_ended_processes_are_bounded_and_a_failure_is_kept(bench):
    # A real ring is dear to make, so by default all but one are sparse copies with other ids.
    copying = bench.script(f"""
        import glob, subprocess
        subprocess.run(["{NATIVE_JOB}", "children", "1"])
        rings = os.environ["RINGSIDE_RING_DIRECTORY"]
        os.environ["RINGSIDE_RING_DIRECTORY"] = os.getcwd()
        subprocess.run([sys.executable, "-c", "from fake_library import *; train(0, 1)"])
        [model] = glob.glob("*.ring")
        head = open(model, "rb").read(12288)
        for number in range(1, 560):
            with open(f"{{rings}}/draft", "wb") as copy:
                copy.write(head[:16] + number.to_bytes(8, "little") + head[24:])
                copy.truncate(os.path.getsize(model))
            os.rename(copy.name, f"{{rings}}/{{number}}.ring")
    """)
    run = bench.start([NATIVE_JOB, "children", CHILDREN] if CHILDREN else copying)
    assert (run.wait(600), run.errors()) == (0, "")
    notes = " ".join(bench.why()["notes"])
    assert f"dropped the data of the {(CHILDREN or 560) - 513} processes that ended first" in notes
    assert not rings_of(bench) and not (bench.recording / "board").exists()


def test_ten_thousand_communicators_hide_no_hang(bench):
    job = """
        rank, plugin = fork_ranks(2), load()
        for number in range(10_000):
            short = Communicator(plugin, rank, 2, identifier=0x1000 + number)
            short.complete()
            short.close()
        open(f"made{rank}", "w").close()
        while not os.path.exists(f"made{1 - rank}"):
            time.sleep(0.05)
        train(rank, 2, absent=1)
    """
    result = bench.run(bench.script(job), *KILL_AT_STALL)
    assert result.stderr.count("HANG  rank 1 ") == 1
    assert bench.why()["notes"] == []


@pytest.mark.parametrize("options", [(), ("--sample", "--trace")])
def test_a_thousand_threads(bench, options):
    bench.record([NATIVE_JOB, "threads", 1000], *options)
    assert "made 10000 calls on 1000 communicators" in bench.why_text().stdout


def test_a_job_that_closes_all_descriptors(bench):
    job = """
        rank = fork_ranks(2)
        os.closerange(0, 1 << 16)
        world = Communicator(load(), rank, 2)
        world.complete(2)
        os.closerange(0, 1 << 16)
        own = [os.open(f"own{rank}", os.O_RDWR | os.O_CREAT) for _ in range(20)]
        world.complete(3)
        world.close()
        assert own == list(range(20))
        os.close(os.open(f"done{rank}", os.O_CREAT))
    """
    bench.record(bench.script(job), "--sample", "--trace")
    assert calls_by_rank(bench) == {0: 5, 1: 5}
    assert [path.stat().st_size for path in bench.directory.glob("own?")] == [0, 0]
    assert len(list(bench.directory.glob("done?"))) == 2


@pytest.mark.parametrize("limit", [5, 9, 32])
def test_few_descriptors(bench, limit):
    job = """
        rank = fork_ranks(16)
        if "NCCL_PROFILER_PLUGIN" in os.environ:
            world = Communicator(load(), rank, 16)
            world.complete(3)
            time.sleep(1)
            world.close()
        os.write(1, b".")
    """
    command = bench.wrap(bench.script(job))
    result = execute("prlimit", f"--nofile={limit}", *command, cwd=bench.directory)
    assert (result.returncode, result.stdout) == (0, "." * 16)
    sweep = ["run", "-o", bench.directory / "next", "true"]
    eventually(lambda: execute(RINGSIDE, *sweep) and not rings_of(bench))
    is_whole = "16 ranks made 48 calls" in bench.why_text().stdout
    assert is_whole or (limit < 32 and result.stderr.startswith("ringside: "))
    assert result.stderr.count("\n") <= 4


def test_a_deleted_recording_is_written_again(bench):
    job = "world = Communicator(load(), 0, 1); world.complete(3); input(); world.complete(2000)"
    run = bench.start(bench.script(job), "--trace", stdin=-1)
    eventually(lambda: bench.folders() and "made 3 calls" in bench.why_text().stdout)
    bench.recording.rename(bench.directory / "trash")
    shutil.rmtree(bench.directory / "trash")
    run.communicate("\n", timeout=60)
    assert run.returncode == 0
    assert bench.query("SELECT count(*) FROM calls") == [(2003,)]
    assert not rings_of(bench)


def on_a_node_of_its_own(bench, steps, job):
    """Runs the steps where /dev/shm is empty and is all the node-local storage. $RUN starts the job."""
    prefix = in_namespaces("--mount")
    (bench.directory / "disk").mkdir()
    kept = " ".join(map(str, {bench.directory, BUILD}))
    script = f"""set -e
        mount -t tmpfs -o size=1100m none /dev/shm
        for each in {kept} /tmp /var/tmp; do mount --rbind $each $each; done
        for each in /tmp /var/tmp; do mount -o remount,bind,ro $each; done
        cd {bench.directory}; mount -t tmpfs -o size=1m none disk
        RUN="{RINGSIDE} run -o disk/recording -- {" ".join(map(str, bench.script(job)))}"
        WHY="{RINGSIDE} why disk/recording"; NEXT="{RINGSIDE} run -o next true"
        {steps}
        echo left: $(ls /dev/shm) >&2
    """
    result = execute(*prefix, "sh", "-c", script)
    assert result.returncode == 0, result.stderr
    assert "ringside-rings" not in result.stderr.splitlines()[-1]
    return result


def test_without_room_on_the_node_the_job_runs_unrecorded(bench):
    steps = "mount -o remount,size=4k /dev/shm; $RUN"
    result = on_a_node_of_its_own(bench, steps, "print('done')")
    assert result.stdout == "done\n"
    assert "no room in /dev/shm, /tmp or /var/tmp" in result.stderr


def test_shared_memory_that_fills_up_costs_only_later_ranks(bench):
    job = """
        first = Communicator(load(), 0, 2)
        room = os.statvfs("/dev/shm")
        used = (room.f_blocks - room.f_bfree) * room.f_frsize
        os.system(f"mount -o remount,size={used + 8192} /dev/shm; cat /dev/zero > /dev/shm/full 2>&-")
        if os.fork() == 0:
            train(1, 2)
            sys.exit(print("second"))
        os.wait()
        first.complete(40_000)
        first.close()
        print("first")
    """
    result = on_a_node_of_its_own(bench, "$RUN; $WHY || true", job)
    assert result.stdout.startswith("second\nfirst\n")
    assert "1 rank made 40000 calls" in result.stdout
    assert "missing the data of rank 1" in result.stdout
    assert "cannot create its ring: No space left on device" in result.stderr


def test_a_read_only_recording_is_told_once_and_written_later(bench):
    steps = """mount -o remount,ro disk; $RUN; $NEXT; du -sk /dev/shm
        mount -o remount,rw disk; $NEXT; $WHY"""
    result = on_a_node_of_its_own(bench, steps, "train(0, 1); time.sleep(1.2); print('done')")
    assert result.stderr.count("Read-only file system") == 1
    done, kept, verdict = result.stdout.splitlines()[:3]
    assert (done, "1 rank made 4 calls" in verdict) == ("done", True)
    assert int(kept.split()[0]) < 100


def test_a_disk_that_stays_full_is_not_taken_for_the_end_of_the_job(bench):
    job = """
        world = Communicator(load(), 0, 1)
        # A full disk still takes what fits in a file's last page, so the profile gets its end.
        while not any({"state-1", "profile-1"} <= set(names) for *_, names in os.walk("disk")):
            time.sleep(0.05)
        time.sleep(0.2)
        os.system("cat /dev/zero > disk/full 2>&-")
        world.complete(3)
        world.close()
    """
    # A copy has no rings. For three seconds, an agent that has not finished may be writing on.
    steps = f"""$RUN; cp -r disk/recording copy; sleep 3.2
        {RINGSIDE} why copy || echo status $?
        $NEXT; $WHY; rm disk/full; $NEXT"""
    result = on_a_node_of_its_own(bench, steps, job)
    elsewhere, on_the_node = result.stdout.split("status 2")
    assert elsewhere.startswith("Cannot tell") and "made 3 calls" in on_the_node
    assert result.stderr.count("its recording is incomplete") == 1


def test_rings_that_cannot_be_saved_are_kept_within_bounds(bench):
    job = """
        world = Communicator(load(), 0, 1, identifier=os.getpid())
        world.complete(int(sys.argv[1]))
        os.killpg(0, signal.SIGKILL)
    """
    steps = """mount -o remount,ro disk; mount -o remount,size=1600m /dev/shm
        for calls in $(seq 20); do setsid -w $RUN $calls || true; done
        for each in /dev/shm/*; do flock $each true; done
        $NEXT; du -sm /dev/shm; mount -o remount,rw disk; $NEXT; $WHY"""
    result = on_a_node_of_its_own(bench, steps, job)
    assert 150 < int(result.stdout.split()[0]) <= 1600 / 8
    assert "made 20 calls" in result.stdout


def test_what_killed_runs_have_filled_the_node_with_is_swept(bench):
    job = """
        train(0, 1)
        if not os.path.exists("again"):
            open("again", "w").close()
            os.killpg(0, signal.SIGKILL)
    """
    steps = """setsid -w $RUN || true; mount -o remount,size=1030m /dev/shm
        mkdir /dev/shm/ringside-rings-nolink; touch -d yesterday /dev/shm/ringside-rings-nolink
        for each in /dev/shm/*; do flock $each true; done; sleep 0.5; $RUN; ls disk/recording"""
    result = on_a_node_of_its_own(bench, steps, job)
    assert "without being recorded" not in result.stderr
    assert len(re.findall(r"-[0-9a-f]{16}$", result.stdout, re.MULTILINE)) == 2


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be two users")
def test_two_users_and_two_jobs_keep_apart():
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        home.chmod(0o1777)
        for part in ("bin/ringside", "bin/standin-job", *BUILD.glob("lib/libringside*.so")):
            copy = home / (BUILD / part).relative_to(BUILD)
            copy.parent.mkdir(exist_ok=True, mode=0o755)
            shutil.copy(BUILD / part, copy)
        starter = Bench(home)

        def ringside(user, *words):
            ids = [f"--reuid={user}", f"--regid={user}", "--clear-groups"]
            return ["setpriv", *ids, home / "bin/ringside", *words]

        def start(user, recording, *options):
            job = [home / "bin/standin-job", "read"]
            return starter.spawn(ringside(user, "run", "-o", recording, *options, "--", *job))

        def why(user, recording):
            return execute(*ringside(user, "why", recording), cwd=home)

        def left(recording):
            starter.recording = home / recording
            return rings_of(starter)

        try:
            crashed, bystander = start(61001, "crashed"), start(61002, "bystander")
            eventually(lambda: why(61001, "crashed").returncode == 1)
            starter.kill(crashed)
            ended = start(61002, "ended", *KILL_AT_STALL)
            assert ended.wait(60) == -signal.SIGTERM
            assert ended.errors().count("HANG  rank 1 ") == 1
            assert bystander.poll() is None and why(61002, "bystander").returncode == 1
            assert "Permission denied" in why(61002, "crashed").stderr
            assert left("crashed") and left("bystander") and not left("ended")
        finally:
            starter.clean_up()
            for user, recording in ((61001, "crashed"), (61002, "bystander")):
                sweep = ringside(user, "run", "-o", f"next{user}", "true")
                eventually(lambda s=sweep, r=recording: execute(*s, cwd=home) and not left(r))
        assert why(61001, "crashed").returncode == 1
