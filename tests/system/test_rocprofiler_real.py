"""The back end against the real rocprofiler-sdk under ROCPROFILER_PREFIX. It needs no GPU."""

import os
from pathlib import Path

import pytest

from harness import ROOT, execute
from profiles import counts, marking_job
from rocm import (
    HIP_CALLS,
    NATIVE_ROCM_JOB,
    rocm_job,
    traced_hip_calls,
    using_rocm,
)

PREFIX = Path(os.environ.get("ROCPROFILER_PREFIX", ""))
REAL_ROCM = using_rocm(PREFIX) | {"STANDIN_HAS_ONLY_HIP": 1}
pytestmark = pytest.mark.skipif(
    not PREFIX.is_absolute(), reason="ROCPROFILER_PREFIX does not name a ROCm, such as /opt/rocm"
)


def test_layouts_agree_with_the_headers():
    result = execute(
        *("c++", "-std=c++20", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__", "-I", ROOT / "src"),
        *("-isystem", PREFIX / "include", Path(__file__).with_name("rocprofiler_layouts.cc")),
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("is_linked", [True, False])
def test_hip_calls_are_recorded_and_every_service_is_granted(bench, is_linked):
    job = [NATIVE_ROCM_JOB] if is_linked else rocm_job(bench, "rocm.use_gpu()")
    result = bench.run(job, "--trace", env=REAL_ROCM)
    assert result.returncode == 0 and "ringside:" not in result.stderr, result.stderr
    assert traced_hip_calls(bench) == HIP_CALLS
    assert bench.query("SELECT COUNT(DISTINCT correlation) FROM gpu_calls") == [(len(HIP_CALLS),)]


def test_a_forked_child_has_only_its_own_calls(bench):
    job = rocm_job(
        bench,
        """
        rocm.launch_kernel()
        if (child := os.fork()) == 0:
            rocm.synchronize()
            sys.exit()
        print(os.getpid(), *os.wait())
        """,
    )
    result = bench.run(job, "--trace", env=REAL_ROCM)
    parent, child, status = map(int, result.stdout.split())
    assert (result.returncode, status) == (0, 0)
    assert bench.query("""SELECT tid, gpu_calls.name FROM gpu_calls JOIN threads ON id = thread_id
        ORDER BY begin_ns""") == [(parent, "hipLaunchKernel"), (child, "hipDeviceSynchronize")]


def test_a_child_inherits_no_variable_that_starts_the_sdk(bench):
    job = rocm_job(bench, "os.system('env')")
    output = bench.run(job, "--trace", env=REAL_ROCM).stdout
    assert "ROCM_PATH=" in output and "ROCPROFILER_REGISTER" not in output


@pytest.mark.parametrize("name", ["libroctx64.so", "librocprofiler-sdk-roctx.so"])
def test_roctx_ranges_are_recorded_and_passed_on(bench, name):
    library = next((PREFIX / "lib").glob(f"{name}.?"), None)
    if library is None:
        pytest.skip(f"{PREFIX} has no {name}")
    source, user = bench.directory / "user.cc", bench.directory / "user.so"
    source.write_text("""
        extern "C" {
        int roctxRangePushA(const char*), roctxRangePop();
        unsigned long roctxRangeStartA(const char*);
        void roctxRangeStop(unsigned long), roctxMarkA(const char*);
        int mark() {
          roctxRangePushA("outer");
          const int level = roctxRangePushA("inner");
          roctxRangeStop(roctxRangeStartA("range"));
          roctxMarkA("mark");
          roctxRangePop();
          roctxRangePop();
          return level;
        }
        }""")
    assert execute("c++", "-shared", "-fPIC", source, library, "-o", user).returncode == 0
    job = marking_job(bench, f"\nimport ctypes\nprint(ctypes.CDLL('{user}').mark())")
    # Only the real library counts levels.
    assert bench.run(job, "--trace", env=REAL_ROCM).stdout == "1\n"
    report = bench.report()
    assert counts(report["regions"]) == {"outer": 1, "inner": 1}
    assert (counts(report["ranges"]), report["marks"]) == ({"range": 1}, {"mark": 1})
