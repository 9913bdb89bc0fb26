"""Recording every job through its environment. test_hosts.py has Slurm's task prolog."""

import shutil
import sys

import pytest

from harness import BUILD, RINGSIDE, execute, first_finding, in_namespaces

AUTORUN = BUILD / "lib/libringside-autorun.so"
CONTAINER = ("--pid", "--fork", "--mount-proc")


def start(bench, *command, prefix=(), library=AUTORUN, **variables):
    settings = {"RINGSIDE_OUTPUT": bench.recording} | variables
    preloaded = ["env", f"LD_PRELOAD={library}"]
    return execute(*prefix, *preloaded, *command, env=settings, cwd=bench.directory, input="in")


def test_a_containers_hung_command_gets_a_verdict(bench):
    result = start(
        bench,
        *bench.script("train(fork_ranks(2), 2, absent=1)"),
        prefix=in_namespaces(*CONTAINER),
        RINGSIDE_STALL_AFTER=1,
        RINGSIDE_ON_STALL="kill",
    )
    assert result.returncode != 0 and result.stderr.count("HANG  rank 1") == 1, result.stderr
    assert first_finding(bench.why()) == ("absent", [1])


@pytest.mark.parametrize("interpreter", ["/bin/sh", "/bin/sh -e", "/usr/bin/env sh"])
def test_a_script_runs_once_with_its_arguments_input_and_status(bench, interpreter):
    script = bench.directory / "entry point"
    script.write_text(f'#!{interpreter}\nprintf "[%s]" "$0" "$@"; cat; sh -c true; exit 3\n')
    script.chmod(0o755)
    result = start(bench, "./entry point", "", "--help", "a b")
    assert (result.returncode, result.stderr) == (3, "")
    assert result.stdout == "[./entry point][][--help][a b]in"
    assert len(bench.folders()) == 1


def test_python_stays_in_its_virtual_environment(bench):
    result = start(bench, "python", "-c", "import sys; print(sys.prefix)")
    assert result.stdout == f"{sys.prefix}\n" and len(bench.folders()) == 1


def test_other_preloaded_libraries_stay(bench):
    other = BUILD / "lib/libstandin-first.so"
    result = start(bench, "printenv", "LD_PRELOAD", library=f"{AUTORUN}:{other}")
    assert result.stdout == f"{other}:{BUILD}/lib/libringside-hooks.so\n"


@pytest.mark.parametrize(
    "setting", [{"RINGSIDE_STALL_AFTER": "soon"}, {"RINGSIDE_OUTPUT": "/proc/recording"}]
)
def test_a_wrong_setting_does_not_stop_the_job(bench, setting):
    result = start(bench, "cat", **setting)
    assert (result.returncode, result.stdout) == (0, "in") and "ringside: " in result.stderr


def test_a_ringside_that_cannot_start_does_not_stop_the_job(bench):
    for folder, file in (("lib", AUTORUN), ("bin", shutil.which("false"))):
        (bench.directory / folder).mkdir()
        shutil.copy(file, bench.directory / folder / ("ringside" if folder == "bin" else ""))
    result = start(bench, "cat", library=bench.directory / "lib" / AUTORUN.name)
    assert (result.returncode, result.stdout) == (0, "in") and not bench.recording.exists()


def test_a_user_can_opt_out(bench):
    result = start(bench, "sh", "-c", 'echo "[$LD_PRELOAD]"', RINGSIDE_AUTORUN=0)
    assert (result.stdout, result.stderr) == ("[]\n", "") and not bench.recording.exists()


def test_a_users_own_run_is_the_only_one(bench):
    result = start(bench, RINGSIDE, "run", "-o", "own", "true", RINGSIDE_AUTORUN=1)
    assert (result.returncode, result.stderr) == (0, "") and not bench.recording.exists()
    assert (bench.directory / "own/format").exists()


def test_a_command_that_enters_a_running_container_is_left_alone(bench):
    container = bench.spawn([*in_namespaces(*CONTAINER), "sh", "-c", "echo; exec sleep 600"])
    container.stdout.readline()
    with open(f"/proc/{container.pid}/task/{container.pid}/children") as children:
        target = f"--target={int(children.read())}"
    enter = ["nsenter", target, "--user", "--preserve-credentials", "--pid"]
    result = start(bench, "cat", prefix=enter)
    assert (result.stdout, result.stderr) == ("in", "") and not bench.recording.exists()
