"""The region API, ROCTx and NVTX, in processes that fork, exec and die."""

import collections
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from harness import BUILD, ROOT, eventually, execute
from profiles import FORKING_JOB, Trace, by_name, counts, marking_job

REGIONS = "SELECT name, depth, state FROM regions ORDER BY begin_ns"
ANNOTATIONS = "SELECT name, key, value FROM regions JOIN annotations ON region_id = id"


@pytest.mark.parametrize("options", [[], ["--trace"]], ids=["loaded", "preloaded"])
def test_regions_have_their_nesting_times_and_annotations(bench, options):
    job = marking_job(
        bench,
        """
        with region("step"):
            api.ringside_annotate_int(b"number", -7)
            for seconds in (0.05, 0.15):
                began = time.monotonic()
                with region("load"):
                    time.sleep(seconds)
                print(time.monotonic() - began)
            api.ringside_annotate_text(b"file", "d\\u00e9j\\u00e0".encode())
            api.ringside_annotate_double(b"loss", 0.25)
            api.ringside_mark(b"loaded")
        for value in (3, 9, 5):
            api.ringside_counter(b"queue", value)
        """,
    )
    short, long = map(float, bench.record(job, *options).split())
    report = bench.report()
    step, load = report["regions"]["tree"]
    assert (step["name"], step["depth"], load["name"], load["depth"], load["count"]) == (
        "step",
        0,
        "load",
        1,
        2,
    )
    assert 0.05 <= load["minimum"] <= min(short, long) and 0.15 <= load["maximum"] <= max(
        short, long
    )
    assert load["mean"] == pytest.approx(load["total"] / 2)
    assert load["deviation"] == pytest.approx((load["maximum"] - load["minimum"]) / 2)
    assert step["self"] == pytest.approx(step["total"] - load["total"])
    assert report["marks"] == {"loaded": 1}
    queue = by_name(report["metrics"])["queue"]
    assert (queue["minimum"], queue["maximum"], queue["last"]) == (3, 9, 5)
    assert set(bench.query(ANNOTATIONS)) == {
        ("step", "number", -7),
        ("step", "file", "déjà"),
        ("step", "loss", 0.25),
    }


def test_the_api_does_nothing_outside_a_run(bench):
    result = execute(BUILD / "bin/ringside-example-fork", cwd=bench.directory)
    assert (result.returncode, result.stderr, list(bench.directory.iterdir())) == (0, "", [])
    assert "worker 0 found 78498 primes" in result.stdout


def test_the_fork_example_has_a_track_per_worker(bench):
    bench.record([BUILD / "bin/ringside-example-fork"], "--sample")
    trace = Trace(bench.export("perfetto"))
    assert (
        sorted(collections.Counter(piece.track for piece in trace.named("batch")).values())
        == [5] * 4
    )
    assert (len(trace.named("search")), len(trace.instants), len(trace.counters["primes"])) == (
        1,
        4,
        20,
    )


def test_a_name_is_what_its_buffer_holds_at_the_time(bench):
    job = marking_job(
        bench,
        """
        import ctypes
        buffer = ctypes.create_string_buffer(3000)
        for name in [b"a", b"b", b"a", b"", b"x" * 70, b"x" * 70 + b"y", b"z" * 2000]:
            buffer.value = name
            api.ringside_region_begin(buffer)
            end()
        """,
    )
    bench.record(job)
    assert [row[0] for row in bench.query(REGIONS)] == [
        "a",
        "b",
        "a",
        "",
        "x" * 70,
        "x" * 70 + "y",
        "z" * 1000,
    ]


def test_unbalanced_regions_are_shown_as_such(bench):
    job = marking_job(
        bench,
        """
        end()
        thread = threading.Thread(target=begin, args=["left by its thread"])
        thread.start()
        thread.join()
        time.sleep(0.3)
        begin("left by its process")
        """,
    )
    bench.record(job)
    report = bench.report()
    assert report["stray_ends"] == 1
    assert [entry["unfinished"] for entry in report["regions"]["flat"]] == [1, 1]
    assert "1 end without a begin" in bench.output("report")
    first, second = Trace(bench.export("perfetto")).slices
    assert first.arguments == second.arguments == {"state": "still open"}
    assert first.end < second.begin


def test_a_job_killed_with_its_agent_keeps_its_regions(bench):
    run = bench.start(
        marking_job(
            bench,
            """
        blip("done", 1000)
        begin("stuck")
        time.sleep(100)
        """,
        )
    )
    eventually(lambda: bench.folders() and "stuck" in counts(bench.report()["regions"]))
    os.killpg(run.pid, signal.SIGKILL)
    assert collections.Counter(bench.query(REGIONS)) == {
        ("done", 0, "ended"): 1000,
        ("stuck", 0, "still open"): 1,
    }


def test_pauses_keep_regions_balanced(bench):
    job = marking_job(
        bench,
        """
        def other(name):
            thread = threading.Thread(target=blip, args=[name])
            thread.start()
            thread.join()
        begin("before")
        api.ringside_pause()
        begin("paused")
        other("paused too")
        api.ringside_mark(b"paused")
        api.ringside_resume()
        blip("resumed")
        end()
        api.ringside_pause_thread()
        blip("paused")
        other("another thread")
        end()
        """,
    )
    bench.record(job)
    assert bench.query(REGIONS) == [
        ("before", 0, "ended"),
        ("resumed", 1, "ended"),
        ("another thread", 0, "ended"),
    ]
    assert bench.query("SELECT * FROM marks") == []


def test_a_full_buffer_loses_counted_events_and_nothing_else(bench):
    job = marking_job(
        bench,
        """
        import signal
        agent = int(os.readlink(os.environ["RINGSIDE_RING_DIRECTORY"] + "/agent").split()[0])
        begin("outer")
        os.kill(agent, signal.SIGSTOP)
        blip("flood", 100_000)
        end()
        os.kill(agent, signal.SIGCONT)
        time.sleep(1)
        blip("after")
        """,
    )
    bench.record(job, "--buffer-size", "1")
    report = bench.report()
    kept = counts(report["regions"])["flood"]
    # An end is lost with its begin, apart from those of "outer" and perhaps of the last "flood".
    assert kept < 100_000 and report["processes"][0]["lost_events"] - (100_000 - kept) in (1, 2)
    assert "were lost" in report["notes"][0]
    assert [row for row in bench.query(REGIONS) if row[0] != "flood"] == [
        ("outer", 0, "end lost"),
        ("after", 0, "ended"),
    ]


@pytest.mark.parametrize(
    "options", [[], ["--sample", "--sample-rate", "1000"]], ids=["plain", "sampled"]
)
def test_no_event_is_lost_or_doubled_however_a_process_starts(bench, options):
    bench.record([FORKING_JOB], *options)
    rows = bench.query(
        "SELECT name, COUNT(*), COUNT(DISTINCT process_id), MAX(state) FROM regions GROUP BY name"
    )
    once = [
        "exits",
        "killed",
        "before exec",
        "after exec",
        "daemon",
        "vforked",
        "spawned",
        "cloned",
    ]
    assert {name: tuple(rest) for name, *rest in rows} == dict.fromkeys(once, (100, 1, "ended")) | {
        "main": (1, 1, "ended"),
        "open at exec": (1, 1, "still open"),
        "parent": (4000, 1, "ended"),
        "forked": (4000, 40, "ended"),
    }
    assert bench.query(
        "SELECT COUNT(DISTINCT process_id) FROM regions WHERE name LIKE '% exec'"
    ) == [(1,)]
    assert bench.report()["stray_ends"] == 0
    assert len({piece.track for piece in Trace(bench.export("perfetto")).named("forked")}) == 40


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_each_worker_of_multiprocessing_has_its_own_regions_and_samples(bench, method):
    job = marking_job(
        bench,
        """
        import multiprocessing
        def work(number):
            with region(f"worker {number}"):
                burn(0.1)
        if __name__ == "__main__":
            context = multiprocessing.get_context(sys.argv[1])
            workers = [context.Process(target=work, args=[number]) for number in range(3)]
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
        """,
    )
    bench.record([*job, method], "--sample")
    assert bench.query("SELECT COUNT(*), COUNT(DISTINCT process_id) FROM regions") == [(3, 3)]
    tree = bench.report("--by", "process")["running"]["tree"]
    assert (
        sum(entry["name"] == "work (marking0.py)" and entry["total"] > 0.05 for entry in tree) == 3
    )


@pytest.mark.parametrize("library", ["roctx64", "rocprofiler-sdk-roctx"])
def test_roctx_is_recorded_and_still_reaches_its_library(bench, library):
    job = [
        sys.executable,
        "-c",
        f"import ctypes; ctypes.CDLL('{BUILD}/lib/libstandin-uses-{library}.so').use_roctx()",
    ]
    assert bench.record(job, "--trace") == execute(*job).stdout != ""
    assert bench.query(REGIONS) == [
        ("outer", 0, "ended"),
        ("aten::mm", 1, "ended"),
        ("handed over", 0, "ended"),
    ]
    assert bench.query(ANNOTATIONS) == [("aten::mm", "details", "seq = 7, op_id = 12")]
    assert bench.query("SELECT name, category, is_stray_end FROM marks") == [
        ("a mark", "roctx", 0),
        ("end without a begin", "roctx", 1),
    ]


NVTX_JOB = r"""
#include <nvtx3/nvToolsExt.h>
#include <ringside/ringside.h>
#if __has_include(<nvtx3/nvToolsExtPayload.h>)
#include <nvtx3/nvToolsExtPayload.h>
#endif
int main() {
  nvtxNameOsThreadA(gettid(), "trainer");
  nvtxRangePushW(L"wide \u00e9");
  nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  nvtxEventAttributes_t attributes = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  attributes.message.registered = nvtxDomainRegisterStringA(domain, "registered");
  attributes.payloadType = NVTX_PAYLOAD_TYPE_INT32;
  attributes.payload.iValue = -5;
  nvtxDomainRangePushEx(domain, &attributes);
  ringside_region_begin("ours");
  nvtxRangePop();
  nvtxMarkA("a mark");
  ringside_region_end();
#ifdef NVTX_EXT_PAYLOAD_MODULEID
  nvtxRangePopPayload(domain, nullptr, 0);
#else
  nvtxDomainRangePop(domain);
#endif
  nvtxRangeEnd(nvtxRangeStartA("range"));
  nvtxRangeStartA("open range");
}
"""


def build_with_nvtx(bench, source):
    import nvidia

    headers = next(Path(nvidia.__path__[0]).glob("*/include/nvtx3")).parent
    program = bench.directory / "nvtx"
    built = execute(
        "c++",
        "-x",
        "c++",
        "-",
        "-include",
        "unistd.h",
        f"-I{headers}",
        f"-I{ROOT}/include",
        f"-L{BUILD}/lib",
        f"-Wl,-rpath,{BUILD}/lib",
        "-lringside",
        "-ldl",
        "-o",
        program,
        input=source,
    )
    assert built.returncode == 0, built.stderr
    return program


NCCL_RANGES_JOB = """
#include <initializer_list>
#include <nvtx3/nvToolsExt.h>
int main() {
  for (const char* name : {"NCCL", "mine"}) {
    nvtxEventAttributes_t range{};
    range.messageType = NVTX_MESSAGE_TYPE_ASCII;
    range.message.ascii = name;
    nvtxDomainHandle_t domain = nvtxDomainCreateA(name);
    nvtxDomainRangePushEx(domain, &range);
    nvtxDomainRangePop(domain);
  }
}
"""


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ([], {"mine"}),
        (["--trace"], {"NCCL", "mine"}),
        (["--without", "collectives"], {"NCCL", "mine"}),
    ],
)
def test_nccls_own_ranges_are_left_out_where_they_only_repeat_its_calls(bench, options, names):
    program = build_with_nvtx(bench, NCCL_RANGES_JOB)
    bench.record([program], *options)
    assert {name for name, _, _ in bench.query(REGIONS)} == names


def test_nvtx_is_recorded_by_nvidias_own_headers(bench):
    program = build_with_nvtx(bench, NVTX_JOB)
    bench.record([program])
    assert bench.query(REGIONS) == [
        ("wide é", 0, "ended"),
        ("registered", 0, "ended"),
        ("ours", 1, "ended"),
        ("range", 0, "ended"),
        ("open range", 0, "still open"),
    ]
    assert bench.query(ANNOTATIONS) == [("registered", "payload", -5)]
    assert bench.query(
        "SELECT threads.name, marks.name FROM marks JOIN threads ON id = thread_id"
    ) == [("trainer", "a mark")]
    # The first ends before those inside it, which Perfetto can only show by splitting them.
    assert [piece.arguments for piece in Trace(bench.export("perfetto")).named("ours")] == [
        {"state": "continues"},
        {},
    ]

    shutil.rmtree(bench.recording)
    bench.record([program], "--without", "nvtx")
    assert bench.query(REGIONS) == [("ours", 0, "ended")]


def test_without_its_first_files_a_profile_still_has_the_open_regions(bench):
    job = marking_job(
        bench,
        """
        with region("outer"):
            for round in range(6):
                for number in range(100_000):
                    api.ringside_mark(b"%d %d" % (round, number))
                time.sleep(0.2)
            blip("last")
        """,
    )
    bench.record(job)
    assert bench.query("SELECT COUNT(DISTINCT name) FROM marks") == [(600_000,)]
    (bench.folders()[0] / "profile-1").unlink()
    assert bench.query(REGIONS) == [("outer", 0, "ended"), ("last", 1, "ended")]
    assert "profile-1 is missing" in bench.output("report")


def test_only_a_trace_grows_without_end(bench):
    job = [BUILD / "bin/ringside-benchmark-regions", 50]
    bench.record(job, "--buffer-size", "128")
    assert len(list(bench.folders()[0].glob("profile-*"))) == 4
    report = bench.report()
    assert "only recent events are left" in report["notes"][0]
    assert report["cost"]["lost"]["files"] == 0
    bench.record(job, "--trace", "--buffer-size", "128")
    assert counts(bench.report()["regions"]) == {"forward pass": 5_000_000}
