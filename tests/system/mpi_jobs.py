"""Starts MPI jobs of four ranks, on shared memory and loopback alone."""

import shutil

import pytest

from harness import BUILD

OPEN_MPI_SETTINGS = {
    "btl": "self,vader",
    "pml": "ob1",
    "mpi_yield_when_idle": "1",
    "oob_tcp_if_include": "lo",
}
LAUNCHERS = {
    "open_mpi": [
        *("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
        *(word for setting in OPEN_MPI_SETTINGS.items() for word in ("--mca", *setting)),
    ],
    "mpich": ["mpirun.mpich", "-hosts", "127.0.0.1", "-genv", "UCX_TLS", "self,sm"],
}
KILL = ("--stall-after", "3", "--on-stall", "kill")
FAMILIES = pytest.mark.parametrize("family", LAUNCHERS)


def mpirun(family, ranks=4):
    if not shutil.which(LAUNCHERS[family][0]) or not example(family).exists():
        pytest.skip(f"needs {family}")
    return [*LAUNCHERS[family], "-n", ranks]


def traffic_of(bench, rank):
    """Sent and received, by communicator and peer."""
    return {
        (row["communicator"]["name"], row["peer"]): (row["sent"], row["received"])
        for row in bench.report()["traffic"]
        if row["rank"] == rank
    }


def example(family):
    return BUILD / f"bin/ringside-example-{family}"


def standin(family, name):
    return [*mpirun(family), BUILD / f"bin/standin-{family}-job", name]


def objects_standin(family, *arguments):
    return [*mpirun(family), BUILD / f"bin/standin-{family}-objects", *arguments]
