"""A profiler plugin of the user's keeps working beside ours."""

from pathlib import Path

import pytest

from harness import BUILD, PROXY_TRACE, RINGSIDE, execute


def other_plugin(version):
    return BUILD / f"lib/libnccl-profiler-other{version}.so"


CHAINED_JOB = """
    world = Communicator(load({version}), 0, 1)
    call = world.enqueue()
    world.run_kernel(call)
    world.transfer(call, 5, is_send=False, stages=[4], steps=1)
    world.close()
"""


@pytest.mark.parametrize(
    ("own_version", "library_version", "mask"),
    [(5, 5, 0xFFF), (5, 7, 0xFFF), (5, 8, 0xFFF), (8, 8, 0xFFF), (5, 5, 0x2), (5, 5, 0x10)],
)
def test_the_users_plugin_gets_just_what_it_would_have_got(
    bench, own_version, library_version, mask
):
    env = {"NCCL_PROFILER_PLUGIN": other_plugin(own_version), "OTHER_PLUGIN_MASK": mask}
    by_itself = execute(*bench.script(CHAINED_JOB.format(version=own_version)), env=env)
    beside = bench.run(bench.script(CHAINED_JOB.format(version=library_version)), env=env)
    assert "finalize context" in by_itself.stdout
    assert (beside.stdout, beside.stderr) == (by_itself.stdout, "")
    assert "1 rank made 1 call" in bench.why_text().stdout
    assert "status:DONE" in bench.proxy_lines()[1]


@pytest.mark.parametrize(("version", "coll"), [(1, "coll:4:256"), (4, "coll:AllReduce:256")])
def test_an_older_plugin_gets_events_in_its_own_layout(bench, version, coll):
    env = {
        "NCCL_PROFILER_PLUGIN": f"other{version}",
        "LD_LIBRARY_PATH": BUILD / "lib",
        "OTHER_PLUGIN_MASK": 0x8,
    }
    lines = bench.run(bench.script(CHAINED_JOB.format(version=6)), env=env).stdout.splitlines()
    assert [line for line in lines if line.startswith("start")] == [
        "start type1 in context under -",
        f"start {coll} in context under type1",
        f"start proxy:5 in context under {coll}",
    ]


def test_a_plugin_named_in_nccl_conf_is_kept_and_can_change_its_mask(bench):
    (bench.directory / "nccl.conf").write_text(
        f"# ours\r\nNCCL_PROFILER_PLUGIN={other_plugin(5)}\r\n"
    )
    job = f"""
        world = Communicator(load(), 0, 1)
        world.complete(count=1)
        ctypes.CDLL("{other_plugin(5)}").set_other_plugin_mask(0x822)
        world.complete(count=2)
        print("mask", world.plugin.mask.value & 0x820)
    """
    output = bench.run(
        bench.script(job), env={"NCCL_CONF_FILE": "nccl.conf", "OTHER_PLUGIN_MASK": 0}
    ).stdout
    assert "coll:AllReduce:1" not in output
    assert "coll:AllReduce:2" in output
    assert f"mask {0x820}" in output


@pytest.mark.parametrize("has_rocm", [True, False])
def test_a_plugin_named_in_rccl_conf_is_kept_where_there_is_a_rocm(bench, has_rocm):
    (bench.directory / ".rccl.conf").write_text(f"NCCL_PROFILER_PLUGIN={other_plugin(5)}\n")
    (bench.directory / "lib").mkdir()
    if has_rocm:
        (bench.directory / "lib/librocprofiler-register.so.0").touch()
    elif Path("/dev/kfd").exists():
        pytest.skip("this machine has AMD's driver")
    env = {"HOME": bench.directory, "ROCM_PATH": bench.directory, "OTHER_PLUGIN_MASK": 0}
    assert ("init rank 0" in bench.run(bench.script("train(0, 1)"), env=env).stdout) == has_rocm


def test_of_a_list_of_plugins_the_first_that_loads_is_kept_and_the_loss_is_told(bench):
    names = f"/no/such.so, {other_plugin(5)} ,{other_plugin(4)}"
    env = {"NCCL_PROFILER_PLUGIN": names, "OTHER_PLUGIN_MASK": 0x200}
    result = bench.run(bench.script("train(0, 1)"), env=env)
    assert "start type512" in result.stdout
    assert "only one plugin" in result.stderr


@pytest.mark.parametrize(
    ("library_version", "bit", "state", "arrives"),
    [(6, 15, 31, True), (7, 16, 32, True), (7, 15, 31, False), (7, 3, 32, False)],
)
def test_a_v6_plugin_gets_rccls_counters_if_it_asks(bench, library_version, bit, state, arrives):
    job = bench.script(f"""
        world = Communicator(load({library_version}, "rccl"), 0, 1)
        operation = world.transfer(world.enqueue(), 5, is_send=True, stages=[])
        world.plugin.state(operation, {state}, 0, 1)
    """)
    env = {"NCCL_PROFILER_PLUGIN": other_plugin(6), "OTHER_PLUGIN_MASK": 0x8 | 1 << bit}
    output = bench.run(job, env=env).stdout
    assert "start proxy:5" in output
    assert (f"state {state} of proxy:5" in output) == arrives


def test_a_plugin_that_cannot_be_loaded_is_reported_and_the_job_recorded(bench):
    result = bench.run(bench.script("train(0, 1)"), env={"NCCL_PROFILER_PLUGIN": "/no/such.so"})
    assert "cannot be loaded" in result.stderr
    assert "made 4 calls" in bench.why_text().stdout


def test_nested_runs_record_each_call_once(bench):
    bench.run(
        [RINGSIDE, "run", "--", *bench.script("train(fork_ranks(2), 2)")],
        env={"NCCL_PROFILER_PLUGIN": PROXY_TRACE},
    )
    assert (
        bench.why_text().stdout == "No hang or mismatch: 2 ranks made 8 calls on 1 communicator.\n"
    )
