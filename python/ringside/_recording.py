"""A recording's findings and tables, read through the `ringside` program."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._installation import Error, prefix

if TYPE_CHECKING:
    import sqlite3


@dataclass(frozen=True)
class Finding:
    """One cause of a hang or of slowness. Ranks are world ranks."""

    kind: str
    culprits: list[int]
    waiting: list[int]
    summary: str
    next: str
    evidence: dict[str, Any]


@dataclass(frozen=True)
class Advice:
    """A remark on the job's set-up."""

    kind: str
    summary: str
    ranks: list[int]


@dataclass(frozen=True)
class Verdict:
    """What `ringside why` says. `json` is all of it.

    If there are no findings but the recording lacks too much to rule out a hang, `cannot_tell`
    says what it lacks.
    """

    findings: list[Finding]
    advice: list[Advice]
    notes: list[str]
    running: bool
    json: dict[str, Any]
    cannot_tell: str | None = None


class Recording:
    """A recording's directory. Each method reads it anew, so it can follow a running job.

    `attempt` counts from 1. Without it, that is the latest with a finding, or else the latest.
    """

    def __init__(self, path: str | os.PathLike[str], attempt: int | None = None) -> None:
        self.path = Path(path).absolute()
        self.attempt = attempt

    def verdict(self) -> Verdict:
        found = json.loads(self._run("why", "--json"))
        return Verdict(
            findings=[
                Finding(
                    kind=finding["kind"],
                    culprits=finding["culprits"],
                    waiting=finding["waiting"],
                    summary=finding["summary"],
                    next=finding["next"],
                    evidence=finding["evidence"],
                )
                for finding in found["findings"]
            ],
            advice=[Advice(one["kind"], one["summary"], one["ranks"]) for one in found["advice"]],
            notes=found["notes"],
            running=found["running"],
            json=found,
            cannot_tell=found["cannot_tell"],
        )

    def findings(self) -> list[Finding]:
        """The root cause comes first. A healthy job has none. Raises if it cannot tell."""
        verdict = self.verdict()
        if verdict.cannot_tell is not None:
            raise Error(f"cannot tell whether the job hung: {verdict.cannot_tell}")
        return verdict.findings

    def report(self) -> dict[str, Any]:
        """What `ringside report --json` prints."""
        report: dict[str, Any] = json.loads(self._run("report", "--json"))
        return report

    @contextlib.contextmanager
    def database(self) -> Iterator[sqlite3.Connection]:
        """The tables of `ringside export --format sqlite`, for many queries or for pandas."""
        # Some Pythons are built without it, and regions must work there.
        import sqlite3

        with tempfile.TemporaryDirectory(prefix="ringside-") as folder:
            path = Path(folder, "tables.db")
            self._run("export", "--format", "sqlite", "-o", str(path))
            with contextlib.closing(sqlite3.connect(path)) as connection:
                connection.text_factory = lambda text: text.decode(errors="replace")
                yield connection

    def query(
        self, statement: str, parameters: Sequence[Any] | Mapping[str, Any] = ()
    ) -> list[dict[str, Any]]:
        """The rows of one SQL statement on those tables."""
        with self.database() as connection:
            return _rows(connection.execute(statement, parameters))

    def tables(self) -> list[str]:
        """The tables' names."""
        with self.database() as connection:
            return _table_names(connection)

    def table(self, name: str) -> list[dict[str, Any]]:
        """All rows of one table, such as "calls" or "regions"."""
        with self.database() as connection:
            names = _table_names(connection)
            if name not in names:
                raise Error(f"there is no table {name!r}, only {', '.join(names)}")
            return _rows(connection.execute(f'SELECT * FROM "{name}"'))

    def _run(self, command: str, *options: str) -> bytes:
        attempt = [] if self.attempt is None else ["--attempt", str(self.attempt)]
        words = [str(prefix() / "bin/ringside"), command, str(self.path), *attempt, *options]
        result = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        # `why` exits 1 with findings, and 2 with a verdict that it cannot tell.
        has_verdict = command == "why" and result.returncode > 0 and result.stdout.endswith(b"}\n")
        if result.returncode != 0 and not has_verdict:
            said = result.stderr.decode(errors="replace").strip().removeprefix("ringside: ")
            raise Error(said or f"ringside {command} ended with status {result.returncode}")
        return result.stdout


def _rows(cursor: sqlite3.Cursor) -> list[dict[str, Any]]:
    columns = [column[0] for column in cursor.description or ()]
    return [dict(zip(columns, row)) for row in cursor]


def _table_names(connection: sqlite3.Connection) -> list[str]:
    found = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name")
    return [name for (name,) in found]
