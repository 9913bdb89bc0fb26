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
FAMILIES = pytest.mark.parametrize("family", LAUNCHERS)


def mpirun(family, ranks=4):
    if not shutil.which(LAUNCHERS[family][0]) or not example(family).exists():
        pytest.skip(f"needs {family}")
    return [*LAUNCHERS[family], "-n", ranks]


def example(family):
    return BUILD / f"bin/ringside-example-{family}"


def standin(family, name):
    return [*mpirun(family), BUILD / f"bin/standin-{family}-job", name]
