"""The files that commands write for their user."""

import os
import stat

import pytest

from harness import RINGSIDE, Bench, execute, in_namespaces

COMMANDS = {
    "html": ["report", "{recording}", "--html"],
    "perfetto": ["export", "{recording}", "--format", "perfetto", "-o"],
    "sqlite": ["export", "{recording}", "--format", "sqlite", "-o"],
    "svg": ["topo", "--machine", "mi300x", "--svg"],
}
EVERY_KIND = pytest.mark.parametrize("kind", COMMANDS)


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """Gives the command that writes a kind of file to a path."""
    bench = Bench(tmp_path_factory.mktemp("recorded"))
    bench.record(bench.script("Communicator(load(), 0, 1).complete(500)"))
    return lambda kind, path: [
        RINGSIDE,
        *(word.format(recording=bench.recording) for word in COMMANDS[kind]),
        path,
    ]


@EVERY_KIND
@pytest.mark.parametrize("links", [1, 2])
def test_a_failed_write_leaves_the_earlier_file(tmp_path, command, kind, links):
    steps = f"""mount -t tmpfs -o size=8k none {tmp_path}; cd {tmp_path}; echo earlier > out
        {"ln out other" * (links - 1)}
        "$@" > /dev/null; echo $?; cat out; ls -A | wc -l"""
    result = execute(*in_namespaces("--mount"), "sh", "-c", steps, "-", *command(kind, "out"))
    assert result.stdout == f"2\nearlier\n{links}\n", result.stderr


@EVERY_KIND
def test_links_and_permissions_stay(tmp_path, command, kind):
    target, link, twin = tmp_path / "target", tmp_path / "link", tmp_path / "twin"
    link.symlink_to("target")
    assert execute(*command(kind, link), umask=0o027).returncode == 0
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    size = target.stat().st_size
    target.chmod(0o604)
    for has_twin in (False, True):
        target.write_text("earlier")
        if has_twin:
            os.link(target, twin)
        assert execute(*command(kind, link)).returncode == 0
        assert link.is_symlink()
        assert (stat.S_IMODE(target.stat().st_mode), target.stat().st_size) == (0o604, size)
    assert twin.samefile(target) and len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    "steps",
    [
        '"$@" /dev/stdout | cat >> log',
        '"$@" /dev/stdout >> log',
        'mkfifo pipe; cat pipe >> log & "$@" pipe; wait',
    ],
)
def test_streams_are_written_in_place(tmp_path, command, steps):
    (tmp_path / "log").write_text("earlier\n")
    result = execute("sh", "-ec", steps, "-", *command("html", "")[:-1], cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "log").read_text().lower().startswith("earlier\n<!doctype html>")
