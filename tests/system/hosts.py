"""A cluster on this machine, cut off from everything else: a head and three nodes.

Each node has its own network, name, boot id, processes, /dev/shm and clocks. They share a FUSE
mount, which freezes when its daemon is stopped.
"""

import contextlib
import os
import shutil
import signal
import uuid
from pathlib import Path

import pytest

from harness import BUILD, eventually, execute

# By how many seconds a node's monotonic and wall clocks are ahead.
NODES = {"node1": (1000, 0), "node2": (500_000, 40), "node3": (7, -25)}
NETWORK = "10.77.0"
# A shell collects the orphans that a namespace's first process inherits.
STAY = "echo ready; while :; do sleep 1000 & wait; done"


class Cluster:
    def __init__(self, bench):
        flags = ["--net", "--uts", "--mount", "--ipc", "--pid", "--fork", "--kill-child"]
        if not shutil.which("bindfs") or not os.access("/dev/fuse", os.R_OK | os.W_OK):
            pytest.skip("needs bindfs and /dev/fuse")
        if execute("unshare", *flags, "--time", "true").returncode != 0:
            pytest.skip("needs root, and time namespaces")
        self.bench = bench
        self.first_processes = {}
        folder = bench.directory
        self.recording = folder / "shared/recording"
        bench.recording = folder / "server/recording"
        addresses = {name: f"{NETWORK}.{number}" for number, name in enumerate(["head", *NODES], 1)}
        lines = [f"{address} {name}\n" for name, address in addresses.items()]
        (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(lines))
        self.boot(
            "head",
            ["unshare", *flags[:3], "--fork", "--kill-child"],
            f"""mount --bind hosts /etc/hosts; mkdir server shared
            ip link add switch type bridge; ip link set switch up
            ip address add {addresses["head"]}/24 dev switch""",
        )
        self.file_server = bench.spawn([*self.on("head"), "bindfs", "-f", "server", "shared"])
        eventually(lambda: execute(*self.on("head"), "mountpoint", "shared").returncode == 0)
        for name, (offset, _) in NODES.items():
            (folder / f"{name}.boot").write_text(f"{uuid.uuid4()}\n")
            clocks = ["--time", f"--monotonic={offset}", f"--boottime={offset}"]
            self.boot(
                name,
                [*self.on("head"), "unshare", *flags, "--mount-proc", *clocks],
                f"""mount -t tmpfs -o size=2g none /dev/shm
                mount --bind {name}.boot /proc/sys/kernel/random/boot_id""",
            )
            self.do(
                "head",
                f"""ip link add {name} type veth peer name eth0 netns {self.first_processes[name]}
                ip link set {name} master switch up""",
            )
            self.do(name, f"ip address add {addresses[name]}/24 dev eth0; ip link set eth0 up")

    def boot(self, name, prefix, steps):
        script = f"set -e; hostname {name}; ip link set lo up; {steps}; {STAY}"
        process = self.bench.spawn([*prefix, "bash", "-c", script])
        assert process.stdout.readline() == "ready\n", process.errors()
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
        self.first_processes[name] = int(children)

    def on(self, name):
        """A command prefix."""
        enter = ["nsenter", "--wd", f"--target={self.first_processes[name]}"]
        if name == "head":
            return [*enter, "--net", "--uts", "--mount"]
        skew = f"WALL_CLOCK_SKEW={NODES[name][1]}"
        return [*enter, "--all", "env", f"LD_PRELOAD={BUILD}/lib/libstandin-skewed-clock.so", skew]

    def do(self, name, steps):
        result = execute(*self.on(name), "sh", "-ec", steps)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def lose(self, name):
        """As in a power cut, nobody is told."""
        self.do("head", f"ip link set {name} down")
        os.kill(self.first_processes[name], signal.SIGKILL)

    @contextlib.contextmanager
    def frozen(self):
        self.file_server.send_signal(signal.SIGSTOP)
        yield
        self.file_server.send_signal(signal.SIGCONT)

    def mpirun(self):
        """A command prefix for four ranks, of which 2 and 3 are on node3."""
        remote_shell = self.bench.directory / "remote-shell"
        cases = [f'{name}) exec {" ".join(self.on(name))} sh -c "$*";;\n' for name in NODES]
        remote_shell.write_text(f"#!/bin/sh\nnode=$1; shift; case $node in\n{''.join(cases)}esac\n")
        remote_shell.chmod(0o755)
        settings = {
            "plm_rsh_agent": remote_shell,
            "plm_rsh_no_tree_spawn": 1,
            "routed": "direct",
            "btl": "self,tcp",
            "pml": "ob1",
            "mpi_yield_when_idle": 1,
            "orte_tmpdir_base": self.bench.directory,
        }
        return [
            *(*self.on("head"), "mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none"),
            *(word for setting in settings.items() for word in ("--mca", *setting)),
            *("--host", "node1,node2,node3:2", "-n", 4),
        ]

    def start_slurm(self, *settings):
        """Returns a prefix for Slurm's commands."""
        folder = self.bench.directory
        (folder / "slurm.conf").write_text(f"""ClusterName=test
            SlurmctldHost=head
            AuthType=auth/none
            CredType=cred/none
            ProctrackType=proctrack/linuxproc
            SlurmdParameters=config_overrides
            StateSaveLocation={folder}/slurm-state
            SlurmdSpoolDir={folder}/slurm-%n
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd-%n.pid
            TmpFS=/dev/shm
            NodeName=node[1-3] CPUs=2
            PartitionName=all Nodes=ALL Default=YES
            {" ".join(settings)}
        """)
        configured = ["env", f"SLURM_CONF={folder}/slurm.conf"]
        self.bench.spawn([*self.on("head"), *configured, "slurmctld", "-D"])
        for name in NODES:
            self.bench.spawn([*self.on(name), *configured, "slurmd", "-D"])
        head = [*self.on("head"), *configured]
        eventually(lambda: execute(*head, "sinfo", "-ho", "%D %t").stdout == "3 idle\n", 60)
        return head

    def srun(self):
        """As mpirun(), after starting Slurm."""
        folder = self.bench.directory
        head = self.start_slurm()
        (folder / "placement").write_text("node1\nnode2\nnode3\nnode3\n")
        # A task's environment comes from srun, and not from its node.
        cases = "".join(f"{name}) skew={skew};; " for name, (_, skew) in NODES.items())
        skewed = f"""case $(hostname) in {cases} esac; export WALL_CLOCK_SKEW=$skew
            LD_PRELOAD={BUILD}/lib/libstandin-skewed-clock.so exec "$@" """
        return [
            *(*head, f"SLURM_HOSTFILE={folder}/placement", "OMPI_MCA_btl=self,tcp"),
            *("OMPI_MCA_pml=ob1", "OMPI_MCA_mpi_yield_when_idle=1"),
            *("srun", "--mpi=pmix", "--distribution=arbitrary", "-n", 4, "sh", "-c", skewed, "-"),
        ]
