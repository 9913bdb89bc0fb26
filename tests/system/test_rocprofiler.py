"""The back end for rocprofiler-sdk, against stand-ins of both families."""

import json
import shutil

import pytest

from harness import BUILD, RINGSIDE, execute, in_namespaces
from profiles import Trace
from rocm import (
    GPU,
    GPU_WORK,
    HIP_CALLS,
    NATIVE_ROCM_JOB,
    SAXPY,
    assert_only_told,
    install_rocm,
    rocm_job,
    traced_gpu_work,
    traced_hip_calls,
)

each_family = pytest.mark.parametrize("family", [0, 1])


def test_by_default_a_process_loads_neither_the_back_end_nor_the_sdk(bench):
    job = rocm_job(bench, "rocm.use_gpu(); print(open('/proc/self/maps').read())")
    maps = bench.record(job, env=install_rocm(bench, 1))
    assert "libruntimes" in maps
    assert "libringside-rocprofiler" not in maps and "librocprofiler-sdk" not in maps


def test_a_program_that_is_linked_with_hip_is_traced(bench):
    bench.record([NATIVE_ROCM_JOB], "--trace", env=install_rocm(bench, 1))
    assert traced_hip_calls(bench) == HIP_CALLS


@pytest.mark.parametrize(("category", "calls"), [("api", HIP_CALLS), ("gpu", [])])
def test_the_categories_are_independent(bench, category, calls):
    job = rocm_job(bench, "rocm.use_gpu()")
    bench.record(job, "--trace", "--without", category, env=install_rocm(bench, 1))
    assert traced_hip_calls(bench) == calls


@each_family
def test_gpu_work_is_linked_to_its_calls(bench, family):
    bench.record(rocm_job(bench, "rocm.use_gpu()"), "--trace", env=install_rocm(bench, family))
    assert traced_hip_calls(bench) == HIP_CALLS
    assert traced_gpu_work(bench) == GPU_WORK
    assert bench.query("""SELECT name, kind, memory, device, bytes
        FROM gpu_allocations JOIN gpu_calls USING (correlation) ORDER BY time_ns""") == [
        ("hipMalloc", "allocation", "device", GPU, 3 << 30),
        ("hipFree", "release", "device", GPU, 3 << 30),
    ]
    trace = Trace(bench.export("perfetto"))
    (launch,), (kernel,) = trace.named("hipLaunchKernel"), trace.named(SAXPY)
    assert set(launch.flows) & set(kernel.flows)


def test_the_gpus_clock_is_converted_where_the_machine_has_slept(bench):
    slept = in_namespaces("--time", "--boottime", "5000", "--fork")
    command = bench.wrap(rocm_job(bench, "rocm.use_gpu()"), "--trace")
    assert execute(*slept, *command, env=install_rocm(bench, 1)).returncode == 0
    # The stand-in starts each within its call.
    assert bench.query("""SELECT COUNT(*) FROM gpu_work work JOIN gpu_calls call USING (correlation)
        WHERE work.begin_ns BETWEEN call.begin_ns - 1e6 AND call.end_ns + 1e6""") == [(5,)]


@each_family
def test_a_forked_child_repeats_nothing_of_its_parents(bench, family):
    job = rocm_job(
        bench,
        """
        rocm.launch_kernel()
        if (child := os.fork()) == 0:
            rocm.launch_kernel()
            rocm.launch_kernel()
            sys.exit()
        os.wait()
        print(os.getpid(), child)
        """,
    )
    parent, child = map(int, bench.record(job, "--trace", env=install_rocm(bench, family)).split())
    assert dict(
        bench.query(
            "SELECT pid, COUNT(*) FROM gpu_work JOIN processes ON id = process_id GROUP BY 1"
        )
    ) == {parent: 1, child: 2}
    assert dict(
        bench.query("SELECT tid, COUNT(*) FROM gpu_calls JOIN threads ON id = thread_id GROUP BY 1")
    ) == {parent: 1, child: 2}


def test_finished_work_outlives_sigkill(bench):
    job = rocm_job(bench, "rocm.use_gpu(); os.kill(os.getpid(), 9)")
    assert bench.run(job, "--trace", env=install_rocm(bench, 1)).returncode == -9
    assert bench.query("SELECT COUNT(*) FROM gpu_work") == [(5,)]


def test_a_job_on_a_node_without_the_driver_runs(bench):
    env = install_rocm(bench, 0) | {"STANDIN_SDK_HAS_NO_DRIVER": 1}
    bench.record(rocm_job(bench, "rocm.synchronize()"), "--trace", env=env)
    assert traced_hip_calls(bench) == [("hipDeviceSynchronize", 0)]


def test_a_job_whose_rocm_has_no_sdk_runs(bench):
    # The machine's own ROCm has one, but is not the job's.
    env = install_rocm(bench, None, "wheel") | {"ROCM_PATH": install_rocm(bench, 1)["ROCM_PATH"]}
    job = rocm_job(bench, "rocm.use_gpu()")
    assert_only_told(bench, bench.run(job, "--trace", env=env), "no librocprofiler-sdk.so beside")


def test_a_child_whose_rocm_has_no_sdk_runs(bench):
    wheel = install_rocm(bench, None, "wheel")["LD_LIBRARY_PATH"]
    python, child = rocm_job(bench, "print('ran')")
    job = rocm_job(bench, f"os.system('LD_LIBRARY_PATH={wheel} {python} {child}')")
    result = bench.run(job, "--trace", env=install_rocm(bench, 1))
    assert (result.returncode, result.stdout) == (0, "ran\n")


@pytest.mark.parametrize(("major", "minor"), [(2, 0), (0, 5), (0, 7)])
def test_an_unknown_version_is_refused(bench, major, minor):
    env = install_rocm(bench, 1) | {"STANDIN_SDK_MAJOR": major, "STANDIN_SDK_MINOR": minor}
    job = rocm_job(bench, "rocm.use_gpu()")
    refusal = f"rocprofiler-sdk {major}.{minor} is not used"
    assert_only_told(bench, bench.run(job, "--trace", env=env), refusal)


def test_an_sdk_that_does_not_load_is_left_out(bench):
    env = install_rocm(bench, None)
    (env["LD_LIBRARY_PATH"] / "librocprofiler-sdk.so.1").write_text("damaged")
    result = bench.run(rocm_job(bench, "rocm.use_gpu()"), "--trace", env=env)
    assert_only_told(bench, result, "librocprofiler-sdk.so.1: ")


def test_a_refused_service_leaves_the_others(bench):
    env = install_rocm(bench, 1) | {"STANDIN_SDK_REFUSES": 16}
    result = bench.run(rocm_job(bench, "rocm.use_gpu()"), "--trace", env=env)
    assert result.returncode == 0 and "refused to report all" in result.stderr
    assert traced_hip_calls(bench) == HIP_CALLS


def test_rocprofv3_wins(bench):
    env = install_rocm(bench, 1, with_link=True) | {"ROCP_TOOL_LIBRARIES": "a.so:b.so"}
    job = rocm_job(bench, "rocm.use_gpu(); os.system('echo $ROCP_TOOL_LIBRARIES')")
    result = bench.run(job, "--trace", env=env)
    assert result.stdout == "a.so:b.so\n"
    assert_only_told(bench, result, "profiler of its own (ROCP_TOOL_LIBRARIES)")


@pytest.mark.parametrize(
    "library", ["libtorch_global_deps.so", "libroctracer64.so.4", "librocprofiler64.so.2"]
)
def test_a_profiler_that_the_job_may_start_later_wins(bench, library):
    env = install_rocm(bench, 1)
    shutil.copy(BUILD / "lib/libstandin-first.so", env["LD_LIBRARY_PATH"] / library)
    job = rocm_job(
        bench,
        """
        rocm.use_gpu()
        print(ctypes.CDLL("librocprofiler-sdk.so.1").rocprofiler_force_configure(None))
        """,
        before=f"ctypes.CDLL('{library}')",
    )
    result = bench.run(job, "--trace", env=env)
    assert result.stdout == "0\n"
    assert_only_told(bench, result, f"profiler of its own ({library})")
    assert "FORCE_LOAD" not in result.stderr


@pytest.mark.parametrize("variable", ["FORCE_LOAD", "LIBRARY"])
def test_an_sdk_that_the_user_forces_on_the_job_is_joined(bench, variable):
    env = install_rocm(bench, 1)
    value = env["LD_LIBRARY_PATH"] / "librocprofiler-sdk.so.1" if variable == "LIBRARY" else 1
    job = rocm_job(bench, "rocm.use_gpu()", before="ctypes.CDLL('librocprofiler-sdk.so.1')")
    bench.record(job, "--trace", env=env | {f"ROCPROFILER_REGISTER_{variable}": value})
    assert traced_hip_calls(bench) == HIP_CALLS


def test_the_jobs_children_inherit_a_refusal_to_force_the_sdk(bench):
    job = rocm_job(
        bench,
        "rocm.use_gpu(); os.system('echo $ROCPROFILER_REGISTER_FORCE_LOAD')",
        before="import os",
    )
    env = install_rocm(bench, 1) | {"ROCPROFILER_REGISTER_FORCE_LOAD": 0}
    assert bench.record(job, "--trace", env=env).splitlines()[-1] == "0"
    assert traced_hip_calls(bench) == HIP_CALLS


def test_a_job_that_has_started_the_sdk_wins(bench):
    start = "ctypes.CDLL('librocprofiler-sdk.so').rocprofiler_force_configure(None)"
    job = rocm_job(bench, "rocm.use_gpu()", before=start)
    result = bench.run(job, "--trace", env=install_rocm(bench, 1, with_link=True))
    assert_only_told(bench, result, "it has started rocprofiler-sdk")


def test_the_library_needs_only_the_c_runtime_and_is_no_tool_by_itself():
    library = BUILD / "lib/libringside-rocprofiler.so"
    assert "libstdc++" not in execute("ldd", library).stdout
    exported = execute("nm", "--dynamic", "--defined-only", "--just-symbols", library).stdout
    assert exported.split() == ["rocprofiler_register_library_api_table"]


@pytest.mark.parametrize(
    ("family", "major", "works", "detail"),
    [
        (0, 0, "yes", "version 0.6.0"),
        (1, 2, "partly", "version 2.2.0"),
        (None, 1, "partly", "has no rocprofiler-sdk"),
    ],
)
def test_doctor_tells_the_version(bench, family, major, works, detail):
    env = install_rocm(bench, family) | {"STANDIN_SDK_MAJOR": major}
    checks = json.loads(execute(RINGSIDE, "doctor", "--json", env=env).stdout)["checks"]
    (check,) = (check for check in checks if check["subject"] == "HIP activity")
    assert check["works"] == works and detail in check["detail"]


def test_a_copy_to_a_peer_is_one_between_devices_whatever_the_sdk_calls_it(bench):
    job = rocm_job(bench, "rocm.copy_within_gpu(); rocm.synchronize()")
    bench.record(job, "--trace", env=install_rocm(bench, 1))
    assert bench.query("SELECT name, device FROM gpu_work") == [("copy device to device", GPU)]
