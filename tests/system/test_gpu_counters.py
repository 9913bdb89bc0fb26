"""Hardware counters for each kernel, on stand-ins of CUPTI and rocprofiler-sdk."""

import pytest

from harness import RINGSIDE, execute
from rocm import GPU, SAXPY, install_rocm, rocm_job
from test_activity import FIRST_GPU, WITH_CUDA, assert_said_once, cuda_job, kernel_counts

LAUNCHES = """
    cupti = start_cuda()
    def launch(name):
        correlation = call("launch")
        cupti.standin_call_driver(b"cuLaunchKernel", name.encode(), correlation)
        kernel(name, cause=correlation)
"""
COUNTED = """SELECT w.name, c.name, value, c.device FROM gpu_counters c JOIN gpu_work w USING (correlation)
    WHERE kernel = w.name ORDER BY time_ns, c.name"""


def count(bench, source, counters="a.sum", *options, **variables):
    job = cuda_job(bench, LAUNCHES + source)
    return bench.run(job, "--gpu-counters", counters, *options, env=WITH_CUDA | variables)


def counted_kernels(bench):
    return [row[0] for row in bench.query(COUNTED)]


def test_counters_are_linked_to_their_kernels_and_added_up(bench):
    count(bench, "    for name in ('add', 'scale', 'add'): launch(name)", "b.sum, a.sum,")
    assert bench.query(COUNTED) == [
        (kernel, name, value, FIRST_GPU)
        for value, kernel in enumerate(["add", "scale", "add"], 1)
        for name in ("a.sum", "b.sum")
    ]
    first = {
        "kernel": "add",
        "name": "a.sum",
        "count": 2,
        "total": 4,
        "mean": 2,
        "minimum": 1,
        "maximum": 3,
    }
    assert bench.report()["gpu"]["counters"][0] == first
    table = bench.output("report").split("GPU counter a.sum\n")[1].splitlines()
    assert table[1].split() == ["2", "1", "3", "2", "add"]


def test_of_counters_that_do_not_fit_together_the_first_are_counted(bench):
    result = count(bench, "    launch('add')", "c.sum,c.sum,b.sum,a.sum")
    assert_said_once(bench, result, "a.sum is not counted")
    assert [row[1] for row in bench.query(COUNTED)] == ["b.sum", "c.sum"]


def test_only_the_chosen_kernels_are_counted_and_all_are_timed(bench):
    source = "    for name in ('add', 'big_gemm', 'scale'): launch(name)"
    count(bench, source, "a.sum", "--counted-kernels", "gemm,scal")
    assert counted_kernels(bench) == ["big_gemm", "scale"]
    assert len(kernel_counts(bench)) == 3


def test_nothing_is_counted_beside_a_collective_or_during_a_capture(bench):
    source = """
    launch("before")
    os.putenv("STANDIN_GPU_IS_BUSY", "1")
    launch("ncclDevKernel_SendRecv")
    launch("beside")
    os.unsetenv("STANDIN_GPU_IS_BUSY")
    launch("after")
    cupti.standin_call_driver(b"cuStreamBeginCapture_v2", None, 0)
    launch("captured")
    cupti.standin_call_driver(b"cuStreamEndCapture", None, 0)
    launch("last")
    """
    count(bench, source)
    assert counted_kernels(bench) == ["before", "after", "last"]


@pytest.mark.parametrize(
    ("counters", "variables", "words", "launches"),
    [
        ("a.sum", {"STANDIN_CUPTI_FORBIDS": 1}, "NVreg_RestrictProfilingToAdminUsers=0", 0),
        ("all.sum", {}, "does not fit into one run of a kernel", 0),
        ("a.sum,b", {}, "has no counter b.", 2),
    ],
)
def test_what_cannot_be_counted_is_said_once(bench, counters, variables, words, launches):
    result = count(bench, "    launch('add'); launch('add')", counters, **variables)
    assert_said_once(bench, result, words)
    assert counted_kernels(bench) == ["add"] * launches
    assert kernel_counts(bench) == {"add": 2}


def test_too_many_names_are_refused():
    names = ",".join(f"c{number}" for number in range(33))
    result = execute(RINGSIDE, "run", "--gpu-counters", names, "--", "true")
    assert result.returncode != 0 and "--gpu-counters: there can be at most 32" in result.stderr


def test_on_amd_a_counters_units_add_up(bench):
    options = ("--gpu-counters", "SQ_WAVES,FETCH_SIZE", "--counted-kernels", SAXPY)
    bench.record(rocm_job(bench, "rocm.use_gpu()"), *options, env=install_rocm(bench, 1))
    assert bench.query(COUNTED) == [(SAXPY, "FETCH_SIZE", 6, GPU), (SAXPY, "SQ_WAVES", 4, GPU)]


@pytest.mark.parametrize(
    ("family", "counters", "words"),
    [
        (0, "SQ_WAVES", "they need ROCm 7"),
        (1, "SQ_WAVE", "has no counter SQ_WAVE."),
        (1, "SQ_WAVES,FETCH_SIZE,GRBM_COUNT", "the stand-in refuses"),
    ],
)
def test_on_amd_what_cannot_be_counted_is_said_once(bench, family, counters, words):
    job = rocm_job(bench, "rocm.use_gpu()")
    result = bench.run(job, "--gpu-counters", counters, env=install_rocm(bench, family))
    assert_said_once(bench, result, words)
    assert counted_kernels(bench) == [] and kernel_counts(bench)[SAXPY] == 1
