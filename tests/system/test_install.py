"""Installed trees and packages. PACKAGES=dist adds those of `make packages`."""

import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from harness import BUILD, KILL_AT_STALL, RINGSIDE, ROOT, execute, first_finding, succeed

HANGS = """
    def save_checkpoint():
        hang()
    train(fork_ranks(4), absent=2, instead=save_checkpoint)
"""


def assert_diagnoses_a_hang(bench, *ringside, **options):
    job = bench.script(HANGS)
    run = execute(*ringside, "run", "-o", bench.recording, *KILL_AT_STALL, "--", *job, **options)
    assert run.returncode == -signal.SIGTERM, run.stderr
    assert re.search("HANG  rank 2 .* never called AllReduce #4", run.stderr), run.stderr
    why = execute(*ringside, "why", bench.recording, "--json", **options)
    verdict = json.loads(why.stdout)
    assert first_finding(verdict) == ("absent", [2])
    return verdict["findings"][0]["evidence"]["ranks"][0]


def assert_needs_only_the_runtimes(prefix):
    binaries = [
        path
        for path in prefix.rglob("*")
        if path.is_file() and "bundled" not in path.parts and path.read_bytes()[:4] == b"\x7fELF"
    ]
    assert prefix / "bin/ringside" in binaries
    for binary in binaries:
        for paths in re.findall(r"PATH\).*\[(.*)\]", succeed("readelf", "--dynamic", binary)):
            assert all(path.startswith("$ORIGIN") for path in paths.split(":")), (binary, paths)
        for name, found in re.findall(r"(\S+) => (.*)", succeed("ldd", binary)):
            is_runtime = re.match(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so", name)
            assert is_runtime or found.startswith(str(prefix)), (binary, name, found)


def test_a_moved_tree_uses_its_own_plugin(bench, prefix):
    run = [prefix / "bin/ringside", "run", "-o", bench.directory / "other", "--"]
    assert (
        succeed(*run, "printenv", "NCCL_PROFILER_PLUGIN") == f"{prefix}/lib/libringside-nccl.so\n"
    )
    assert succeed(prefix / "bin/ringside", "--prefix") == f"{prefix}\n"
    assert (prefix / "lib/librccl-profiler-proxytrace.so").exists()
    assert "--self-test" in execute(prefix / "lib/rs-self-test").stdout
    assert (prefix / "share/doc/ringside/NOTICE").exists()
    assert_diagnoses_a_hang(bench, prefix / "bin/ringside")


def configure_consumer(bench, prefix, components, *options):
    (bench.directory / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(consumer C)
        find_package(ringside 0.1 REQUIRED COMPONENTS {components})
        add_executable(consumer "{prefix}/share/doc/ringside/examples/fork.c")
        target_link_libraries(consumer PRIVATE ringside::user)
    """)
    folders = ["-S", bench.directory, "-B", bench.directory / "build"]
    return execute("cmake", *folders, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", *options)


@pytest.mark.parametrize("flags", ["-O2", "-O2 -fsanitize=address"])
def test_a_project_finds_the_user_library_and_is_recorded(bench, prefix, flags):
    configured = configure_consumer(bench, prefix, "user", f"-DCMAKE_C_FLAGS={flags}")
    assert configured.returncode == 0, configured.stderr
    succeed("cmake", "--build", bench.directory / "build")
    run = [prefix / "bin/ringside", "run", "-o", bench.recording, "--sample", "--"]
    result = execute(*run, bench.directory / "build/consumer")
    assert (result.returncode, result.stderr) == (0, "")
    regions = bench.query("SELECT name, COUNT(*) FROM regions WHERE state = 'ended' GROUP BY name")
    assert dict(regions) == {"batch": 20, "search": 1}
    assert bench.query("SELECT COUNT(*) > 0 FROM samples") == [(1,)]


def test_an_unknown_component_is_named(bench, prefix):
    configured = configure_consumer(bench, prefix, "user causal")
    assert configured.returncode != 0
    assert "no component causal" in configured.stderr


def test_the_manual_page_has_every_command_and_flag(prefix):
    page = prefix / "share/man/man1/ringside.1"
    shown = execute("groff", "-man", "-Tascii", "-P-cbou", "-rLL=2000n", "-ww", page)
    assert (shown.returncode, shown.stderr) == (0, "")
    commands = re.findall(r"(?m)^  ([a-z]+)  ", succeed(RINGSIDE, "--help"))
    assert {"run", "why", "topo"} <= set(commands)
    for command in commands:
        section = re.search(rf"(?ms)^   ringside {command}\b.*?(?=^ {{0,3}}\S)", shown.stdout)
        flags = set(
            re.findall(r"(?m)^  (?:-\w,)?(--[a-z-]+)", succeed(RINGSIDE, command, "--help"))
        )
        assert "--help" in flags
        assert flags - {"--help"} <= set(re.findall("--[a-z-]+", section[0])), command


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["to"], ["top", "topo"]),
        (["run", "--stall"], ["--stall-after"]),
        (["run", "--on-stall", "k"], ["kill"]),
        (["run", "--on-stall", "=", "k"], ["kill"]),
        (["run", "--without", "api,mp"], ["api,mpi"]),
        (["export", "run", "--format", "p"], ["perfetto", "proxytrace"]),
        (["run", "--", "printen"], ["printenv"]),
        # The job's own flags are not ours.
        (["run", "--", "python", "--stall"], []),
    ],
)
def test_bash_completes(prefix, words, offered):
    script = """
        source "$1/share/bash-completion/completions/ringside"
        compopt() { :; }
        COMP_WORDS=("$1/bin/ringside" "${@:2}") COMP_CWORD=$(($# - 1))
        _ringside "$1/bin/ringside"
        echo "${COMPREPLY[@]}"
    """
    assert sorted(set(succeed("bash", "-c", script, "bash", prefix, *words).split())) == offered


def package(bench, generator, pattern):
    folder = bench.directory / "packages"
    succeed("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", folder)
    [made] = folder.glob(pattern)
    return made


def try_tarball(bench, tarball):
    succeed("tar", "xf", tarball, "-C", bench.directory)
    [prefix] = bench.directory.glob("ringside-*-linux-*")
    assert_needs_only_the_runtimes(prefix)
    assert_diagnoses_a_hang(bench, prefix / "bin/ringside")


def try_deb(bench, deb):
    succeed("dpkg-deb", "--extract", deb, bench.directory)
    for name in ("share/man/man1/ringside.1", "share/bash-completion/completions/ringside"):
        assert (bench.directory / "usr" / name).stat().st_size > 0
    assert_diagnoses_a_hang(bench, bench.directory / "usr/bin/ringside")
    return succeed("dpkg-deb", "--field", deb, "Depends")


def test_the_tarball_brings_its_libraries(bench):
    try_tarball(bench, package(bench, "TGZ", "*.tar.gz"))


def test_the_deb_names_its_libraries(bench):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("needs Debian's dpkg-dev")
    assert "libdw1" in try_deb(bench, package(bench, "DEB", "*.deb"))


def test_a_wheels_command_leaves_no_trace_of_python_in_the_job(bench):
    # The layout that pyproject.toml asks for, without building everything again.
    module = bench.directory / "site/ringside"
    shutil.copytree(ROOT / "python/ringside", module)
    for component in ("ringside", "libraries"):
        succeed("cmake", "--install", BUILD, "--prefix", module, "--component", component)
    assert_needs_only_the_runtimes(module)
    job = ["sh", "-c", "grep SigIgn /proc/self/status; echo ${LC_CTYPE-unset}"]
    run = [sys.executable, "-m", "ringside", "run", "-o", bench.recording, "--"]
    assert succeed(*run, *job, cwd=module.parent) == succeed(*job)


def published(pattern):
    if "PACKAGES" not in os.environ:
        pytest.skip("needs PACKAGES, the folder that `make packages` fills")
    [found] = Path(os.environ["PACKAGES"]).absolute().glob(pattern)
    return found


def test_the_published_tarball(bench):
    try_tarball(bench, published("*.tar.gz"))


def test_the_published_deb(bench):
    assert try_deb(bench, published("*.deb")) == "libc6 (>= 2.28), libstdc++6 (>= 8)\n"
    assert_needs_only_the_runtimes(bench.directory / "usr")


def test_the_published_wheel(bench):
    wheel = published("*-manylinux_2_28_*.whl")
    venv = bench.directory / "venv"
    succeed(sys.executable, "-m", "venv", venv)
    pip_settings = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    succeed(venv / "bin/pip", "install", wheel, env=pip_settings)
    assert_needs_only_the_runtimes(Path(succeed(venv / "bin/ringside", "--prefix").strip()))
    # The environment is not activated.
    culprit = assert_diagnoses_a_hang(bench, venv / "bin/ringside", env={"PATH": "/nowhere"})
    assert "save_checkpoint" in [frame["function"] for frame in culprit["stack"]]
