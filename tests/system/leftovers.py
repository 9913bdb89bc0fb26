"""Files that jobs leave behind without Ringside: real ones, and ones written in their form."""

import json
import os
import pickle
import tarfile

from harness import RINGSIDE, ROOT, execute, first_finding

START = 1_800_000_000 * 10**9
SECOND = 10**9


def unpack(name, folder):
    with tarfile.open(ROOT / f"tests/data/dumps/{name}.tar.xz") as archive:
        for member in archive.getmembers():
            if member.isfile():
                path = folder / name / member.name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())
    return folder / name


def why(*paths):
    result = execute(RINGSIDE, "why", "--json", *paths)
    assert result.stdout, result.stderr
    verdict = json.loads(result.stdout)
    assert result.returncode == (1 if verdict["findings"] else 2 if verdict["cannot_tell"] else 0)
    return verdict


def finding_in(*paths):
    return first_finding(why(*paths))


def why_text(*paths):
    return execute(RINGSIDE, "why", *paths).stdout


def saved(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


class Recorder:
    """One rank's Flight Recorder, which counts as ProcessGroupNCCL does."""

    def __init__(self, groups, capacity=2000):
        self.groups, self.capacity = groups, capacity
        self.entries = []
        self.collectives = dict.fromkeys(groups, 0)
        self.messages = dict.fromkeys(groups, 0)

    def add(self, name, group, state, size, is_p2p, **changes):
        created = START + len(self.entries) * 10**6
        self.entries.append(
            {
                "record_id": len(self.entries),
                "process_group": (group, "default_pg" if group == "0" else "undefined"),
                "collective_seq_id": self.collectives[group],
                "p2p_seq_id": self.messages[group],
                "profiling_name": f"nccl:{name}",
                "time_created_ns": created,
                "input_sizes": [[size]],
                "input_dtypes": ["Float"],
                "output_sizes": [[size]],
                "output_dtypes": ["Float"],
                "state": state,
                "time_discovered_started_ns": created + 10 if state == "started" else None,
                "time_discovered_completed_ns": created + 99 if state == "completed" else None,
                "retired": state == "completed",
                "timeout_ms": 600_000,
                "is_p2p": is_p2p,
            }
            | changes
        )

    def collective(self, name="all_reduce", group="0", state="completed", size=8, **changes):
        self.collectives[group] += 1
        self.add(name, group, state, size, False, **changes)

    def batch(self, *names, group="0", state="completed"):
        self.messages[group] += 1
        for name in names:
            self.add(name, group, "scheduled", 8, True)
        self.add("coalesced", group, state, 0, True)

    def save(self, path, seconds_later=700, protocol=2):
        configs = {name: {"name": name, "ranks": str(each)} for name, each in self.groups.items()}
        dump = {"version": "2.4", "pg_config": configs, "entries": self.entries[-self.capacity :]}
        path.write_bytes(pickle.dumps(dump, protocol))
        time = self.entries[-1]["time_created_ns"] + int(seconds_later * SECOND)
        os.utime(path, ns=(time, time))


def recorders(size, **options):
    return [Recorder({"0": list(range(size))}, **options) for _ in range(size)]


def save_dumps(ranks, folder, **options):
    for rank, recorder in enumerate(ranks):
        recorder.save(folder / f"nccl_trace_rank_{rank}", **options)
    return folder


def timeout_line(rank, sequence=7, operation="ALLREDUCE", count=8, time="10:00:00"):
    return (
        f"[rank{rank}]:[E101 {time}.123456789 ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog "
        f"caught collective operation timeout: WorkNCCL(SeqNum={sequence}, OpType={operation}, "
        f"NumelIn={count}, NumelOut={count}, Timeout(ms)=600000) ran for 600020 milliseconds "
        "before timing out."
    )


def traceback_lines(prefix, error, function="train", file="train.py"):
    lines = ["Traceback (most recent call last):", f'  File "{file}", line 12, in {function}']
    return [prefix + line for line in [*lines, "    step()", error]]


def torchrun_lines(failed, code, others, time="10:00:05"):
    """As releases that do not list the ranks that they ended. A pid is 100 more than the rank."""
    head = f"0101 {time}.000000 9 torch/distributed/elastic/multiprocessing/api.py:897]"
    return [
        *(f"W{head} Sending process {100 + rank} closing signal SIGTERM" for rank in others),
        f"E{head} failed (exitcode: {code}) local_rank: {failed} (pid: {100 + failed}) of binary: x",
    ]


def info_lines(rank, size, host, *messages, created=True):
    creation = f"ncclCommInitRank comm 0xc0 rank {rank} nranks {size} cudaDev 0 commId 0xab - Init"
    ends = ["START", "COMPLETE"] if created else ["START"]
    lines = [*(f"{creation} {end}" for end in ends), *messages]
    return [f"{host}:{100 + rank}:{100 + rank} [0] NCCL INFO {line}" for line in lines]


def ras_json(counts, missing=(), pids=None):
    def member(rank):
        pid = pids[rank] if pids else 100 + rank
        return {"rank": rank, "host": "10.0.0.1", "pid": pid, "cuda_dev": rank}

    answering = [rank for rank in range(len(counts)) if rank not in missing]
    communicator = {
        "hash": "0xab",
        "size": len(counts),
        "ranks": [member(r) | {"collective_counts": {"AllReduce": counts[r]}} for r in answering],
        "missing_ranks": [member(rank) for rank in missing],
    }
    return json.dumps({"communicators_count": 1, "communicators": [communicator]})
