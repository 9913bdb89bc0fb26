"""Runs the built ringside as a user would."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD_DIRECTORY", ROOT / "build/test"))
RINGSIDE = BUILD / "bin/ringside"
PLUGIN = BUILD / "lib/libringside-nccl.so"
PROXY_TRACE = BUILD / "lib/librccl-profiler-proxytrace.so"
NATIVE_JOB = BUILD / "bin/standin-job"
# Only against a hang: a build of 30 s takes three times as long on a busy machine.
TIMEOUT = 240
KILL_AT_STALL = ("--stall-after", "1", "--on-stall", "kill")
# Other interpreters to test, with colons between.
PYTHONS = [sys.executable, *filter(None, os.environ.get("OTHER_PYTHONS", "").split(":"))]


def environment(**added):
    # Whatever launched the tests must not look like the job's launcher.
    kept = {
        name: os.environ[name]
        for name in ("HOME", "LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS")
        if name in os.environ
    }
    return kept | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": f"{ROOT}/tools:{ROOT}/tests/system",
        # Away from the settings of whoever runs the tests.
        "XDG_CONFIG_HOME": str(BUILD),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUNBUFFERED": "1",
        "BUILD_DIRECTORY": str(BUILD),
        # Scripted ranks have no GPU, and end their calls by kernel events.
        "RINGSIDE_KERNEL_EVENTS": "on",
        **{name: str(value) for name, value in added.items()},
    }


def execute(*command, env=None, **options):
    return subprocess.run(
        [str(word) for word in command],
        env=environment(**(env or {})),
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
        **options,
    )


def succeed(*command, **options):
    """What the command printed."""
    result = execute(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def eventually(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


def process_state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return ["Z"]


def is_running(pid):
    return process_state(pid)[0] != "Z"


def agent_of(run):
    """The pid of the agent that a `ringside run` has started."""

    def find():
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                is_child = process_state(entry.name)[1:2] == [str(run.pid)]
                if is_child and (entry / "comm").read_text() == "rs-agent\n":
                    return int(entry.name)
        return None

    return eventually(find)


def in_namespaces(*flags):
    """A command prefix. Skips the test where the kernel does not allow it."""
    prefix = ["unshare", "--map-root-user", *flags]
    attempt = execute(*prefix, "true")
    if attempt.returncode != 0:
        pytest.skip(f"needs user namespaces: {attempt.stderr.strip()}")
    return prefix


def first_finding(verdict):
    findings = verdict["findings"]
    return (findings[0]["kind"], findings[0]["culprits"]) if findings else None


class Bench:
    """A scratch directory, a recording in it, and the processes that a test starts."""

    def __init__(self, directory):
        self.directory = directory
        self.recording = directory / "recording"
        self.started = []

    def script(self, source):
        """A command that runs Python, with the names of fake_library at hand."""
        path = self.directory / f"job{len(list(self.directory.glob('job*.py')))}.py"
        path.write_text("from fake_library import *" + "\n" + textwrap.dedent(source))
        return [sys.executable, path]

    def wrap(self, job, *options):
        return [RINGSIDE, "run", "-o", self.recording, *options, "--", *job]

    def run(self, job, *options, **keywords):
        return execute(*self.wrap(job, *options), cwd=self.directory, **keywords)

    def spawn(self, command, env=None, **options):
        """Starts a session of its own. Standard error goes to `process.errors()`."""
        log = self.directory / f"errors{len(self.started)}"
        with log.open("w") as errors:
            process = subprocess.Popen(
                [str(word) for word in command],
                env=environment(**(env or {})),
                cwd=self.directory,
                text=True,
                **{"stdout": subprocess.PIPE, "stderr": errors, "start_new_session": True}
                | options,
            )
        process.errors = log.read_text
        self.started.append(process)
        return process

    def record(self, job, *options, **keywords):
        """What the job printed. It must succeed, and Ringside have nothing to say."""
        result = self.run(job, *options, **keywords)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def start(self, job, *options, **keywords):
        return self.spawn(self.wrap(job, *options), **keywords)

    def why_text(self, *options):
        return execute(RINGSIDE, "why", self.recording, *options)

    def why(self, *options):
        result = self.why_text("--json", *options)
        assert result.stdout, result.stderr
        verdict = json.loads(result.stdout)
        # Many tests play only some members of a communicator.
        lacks_members = "is missing the data of" in (verdict["cannot_tell"] or "")
        assert result.returncode == (2 if lacks_members else 1 if verdict["findings"] else 0)
        return verdict

    def wait_for_finding(self):
        eventually(lambda: self.why_text().returncode == 1)
        return self.why()

    def output(self, command, *options):
        result = execute(RINGSIDE, command, self.recording, *options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def report(self, *options):
        return json.loads(self.output("report", "--json", *options))

    def export(self, format_name, *options):
        path = self.directory / f"exported.{format_name}"
        self.output("export", "--format", format_name, "-o", path, *options)
        return path

    def query(self, statement, *options):
        with contextlib.closing(sqlite3.connect(self.export("sqlite", *options))) as database:
            return database.execute(statement).fetchall()

    def proxy_lines(self):
        return self.output("export", "--format", "proxytrace").splitlines()

    def folders(self):
        return sorted({path.parent for path in self.recording.glob("*/state-*")})

    def kill(self, process):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def clean_up(self):
        for process in self.started:
            self.kill(process)
        if self.started:
            # Reading a recording removes the rings that a killed agent left.
            self.why_text()
