"""GPU activity under stand-ins of PyTorch's builds for ROCm, beside their own profiler."""

import json
import os
import shutil

import pytest

from harness import BUILD, RINGSIDE, execute, in_namespaces
from rocm import (
    GPU_WORK,
    HIP_CALLS,
    STANDINS,
    assert_only_told,
    install_rocm,
    rocm_job,
    traced_gpu_work,
    traced_hip_calls,
)

ROCTRACER = "libroctracer64.so.4"
SDK = "librocprofiler-sdk.so.1"
# As torch.profiler does up to 2.11: it opens the default pool, and takes its work in another.
START_ROCTRACER = f"""
        tracer, pool, calls, work = ctypes.CDLL("{ROCTRACER}"), ctypes.c_void_p(), [], []
        Callback = ctypes.CFUNCTYPE(None, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_void_p)
        on_call = Callback(lambda *_: calls.append(1))
        on_work = Callback(lambda begin, end, _: work.extend(range(begin, end, 64)))
        properties = (ctypes.c_void_p * 6)(0, 0x4000, 0, 0, ctypes.cast(on_work, ctypes.c_void_p))
        tracer.roctracer_enable_domain_callback(3, on_call, None)
        assert tracer.roctracer_open_pool_expl(properties, None) == 0
        tracer.roctracer_open_pool_expl(properties, ctypes.byref(pool))
        for operation in range(3):
            tracer.roctracer_enable_op_activity_expl(2, operation, pool)
"""
PROFILE_A_KERNEL = """
        rocm.launch_kernel()
        rocm.synchronize()
        tracer.roctracer_flush_activity_expl(pool)
        print(len(calls), len(work))
"""


def install_torch(bench, tracer, has_sdk=True, name="rocm"):
    """Its environment. The library that uses roctracer has nothing that Ringside looks at."""
    env = install_rocm(bench, 1 if has_sdk else None, name)
    folder = env["LD_LIBRARY_PATH"]
    shutil.copy(STANDINS / "roctracer" / ROCTRACER, folder)
    shutil.copy(BUILD / "lib/libstandin-first.so", folder / "libtorch_global_deps.so")
    shutil.copy(BUILD / "lib/libstandin-first.so", folder / "libtorch_cpu.so")
    if tracer == SDK:
        shutil.copy(STANDINS / "torch/libtorch_cpu.so", folder)
    return env


def torch_job(bench, source, first=(), with_torch=(), on_import="", mode="ctypes.RTLD_LOCAL"):
    """As in `import torch`, HIP and the libraries `first` are loaded before the profiler's."""
    return rocm_job(
        bench,
        source,
        before=f"for name in {[*first, 'libtorch_global_deps.so']}: ctypes.CDLL(name, ctypes.RTLD_GLOBAL)",
        before_first_call=f"""
        for name in {list(with_torch)}: ctypes.CDLL(name)
        torch = ctypes.CDLL("libtorch_cpu.so", {mode}){on_import}""",
    )


@pytest.mark.parametrize(
    ("first", "mode"),
    [
        ([], "ctypes.RTLD_LOCAL"),
        ([ROCTRACER, SDK], "ctypes.RTLD_LOCAL"),
        ([], "ctypes.RTLD_GLOBAL"),
    ],
    ids=["pytorch.org's wheel", "AMD's wheel", "global"],
)
def test_ringside_and_a_torch_profiler_that_uses_the_sdk_both_record(bench, first, mode):
    source = """
        rocm.launch_kernel()
        rocm.synchronize()
        torch.start_profiler()
        rocm.use_gpu()
        print(torch.profiled_kernels())
        os.system("env | grep ROCPROFILER")
        """
    job = torch_job(bench, source, first, mode=mode)
    assert bench.record(job, "--trace", env=install_torch(bench, SDK)) == "3\n"
    assert traced_hip_calls(bench)[2:] == HIP_CALLS
    assert traced_gpu_work(bench)[1:] == GPU_WORK


def test_an_unknown_sdk_is_left_to_torch(bench):
    source = "torch.start_profiler(); rocm.use_gpu(); print(torch.profiled_kernels())"
    env = install_torch(bench, SDK) | {"STANDIN_SDK_MAJOR": 2}
    result = bench.run(torch_job(bench, source), "--trace", env=env)
    assert result.stdout == "3\n"
    assert_only_told(bench, result, "rocprofiler-sdk 2.2 is not used")


@pytest.mark.parametrize(
    ("has_sdk", "first"),
    [(False, []), (True, []), (True, [ROCTRACER, SDK])],
    ids=["pytorch.org's wheel", "the machine's ROCm", "AMD's wheel"],
)
def test_a_torch_that_uses_roctracer_is_traced_through_it(bench, has_sdk, first):
    node = bench.directory / "sys/class/kfd/kfd/topology/nodes/2"
    node.mkdir(parents=True)
    (node / "properties").write_text(f"simd_count 1216\nlocation_id {0xC300}\ndomain 0\n")
    mount = ["sh", "-c", f'mount --bind {bench.directory}/sys /sys && exec "$@"', "-"]
    slept = in_namespaces("--mount", "--time", "--boottime", "5000", "--fork")
    # Only an SDK that has not started can be configured.
    check_sdk = f"; assert ctypes.CDLL('{SDK}').rocprofiler_force_configure(None) == 0"
    job = torch_job(bench, "rocm.use_gpu()" + check_sdk * has_sdk, first, [ROCTRACER])
    env = install_torch(bench, ROCTRACER, has_sdk)
    result = execute(*slept, *mount, *bench.wrap(job, "--trace"), env=env)
    assert (result.returncode, result.stderr) == (0, "")
    # roctracer does not tell what a call returns.
    assert traced_hip_calls(bench) == [(name, 0) for name, _ in HIP_CALLS]
    assert traced_gpu_work(bench) == GPU_WORK
    assert bench.query("""SELECT COUNT(*) FROM gpu_work work JOIN gpu_calls call USING (correlation)
        WHERE work.begin_ns BETWEEN call.begin_ns - 1e6 AND call.end_ns + 1e6""") == [(5,)]


def test_a_copy_whose_ends_roctracer_does_not_tell_is_given_none(bench):
    job = torch_job(bench, "rocm.copy_within_gpu(); rocm.synchronize()", with_torch=[ROCTRACER])
    bench.record(job, "--trace", env=install_torch(bench, ROCTRACER))
    assert bench.query("SELECT name, bytes FROM gpu_work") == [("copy", 64)]


def test_torch_profiler_takes_roctracer_over(bench):
    source = "\n        rocm.use_gpu()" + START_ROCTRACER + PROFILE_A_KERNEL
    job = torch_job(bench, source, with_torch=[ROCTRACER])
    result = bench.run(job, "--trace", env=install_torch(bench, ROCTRACER, has_sdk=False))
    assert (result.returncode, result.stdout) == (0, "4 1\n")
    told = "it began to use roctracer itself"
    assert told in result.stderr and told in bench.output("report")
    assert len(traced_hip_calls(bench)) == len(HIP_CALLS)
    assert len(traced_gpu_work(bench)) == len(GPU_WORK)


def test_a_profiler_that_has_roctracer_already_keeps_it(bench):
    job = torch_job(bench, PROFILE_A_KERNEL, on_import=START_ROCTRACER)
    result = bench.run(job, "--trace", env=install_torch(bench, ROCTRACER))
    assert result.stdout == "4 1\n"
    assert_only_told(bench, result, "profiler of its own (it uses roctracer)")


def test_an_unknown_roctracer_is_refused(bench):
    env = install_torch(bench, ROCTRACER) | {"STANDIN_ROCTRACER_MAJOR": 5}
    job = torch_job(bench, "rocm.use_gpu()", with_torch=[ROCTRACER])
    assert_only_told(bench, bench.run(job, "--trace", env=env), "its roctracer is not used")


def test_a_torch_without_a_profiler_for_amd_does_not_keep_ringside_from_the_sdk(bench):
    bench.record(torch_job(bench, "rocm.use_gpu()"), "--trace", env=install_torch(bench, None))
    assert traced_hip_calls(bench) == HIP_CALLS


@pytest.mark.parametrize(
    ("package", "has_sdk", "detail"),
    [
        ("torch", False, "through roctracer"),
        ("torch", True, "version 1.2.0"),
        ("_rocm_sdk_core", True, "version 1.2.0"),
    ],
)
def test_doctor_finds_a_rocm_in_wheels(bench, package, has_sdk, detail):
    name = f"venv/lib/python3.12/site-packages/{package}"
    folder = install_torch(bench, ROCTRACER, has_sdk, name)["LD_LIBRARY_PATH"]
    env = {"PATH": f"{bench.directory}/venv/bin:{os.environ['PATH']}"}
    checks = json.loads(execute(RINGSIDE, "doctor", "--json", env=env).stdout)["checks"]
    (check,) = (check for check in checks if check["subject"] == "HIP activity")
    assert check["works"] == "yes" and f"{detail}, in {folder}" in check["detail"]
