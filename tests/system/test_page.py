"""`report --html`, as a browser shows it."""

import re

import pytest

from browser import Browser
from harness import RINGSIDE, eventually, execute
from reports import simulate
from test_activity import trace
from test_captures import replay
from test_old_recordings import unpack_fixture
from test_runtimes import THREADS_JOB
from test_setup import JOB, examine, make_hosts

LARGE = {"tensor": 8, "data": 16, "pipeline": 4, "layers": 1, "steps": 12}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


def page_of(bench, *options):
    path = bench.directory / "report.html"
    assert bench.output("report", "--html", path, *options) == ""
    return path


def is_red(colour):
    return colour[0] > colour[2] + 80


def test_a_late_rank_comes_first_and_shows_from_when_it_began(bench, browser):
    simulate(bench.recording, trouble="host", culprit=2, steps=60, first_step=30, size=1)
    page = browser.open(page_of(bench))
    assert page.each("section", "it.id")[:2] == ["verdict", "lateness"]
    assert page.each(".finding h2") == [bench.why()["findings"][0]["summary"]]
    assert page.text(".kind").startswith("SLOW")
    # Its four rows stand above an axis.
    late = [page.colour_at("#lateness canvas", 0.9, 0.1 + 0.2 * rank) for rank in range(4)]
    assert [is_red(colour) for colour in late] == [False, False, True, False]
    assert not is_red(page.colour_at("#lateness canvas", 0.2, 0.5))
    assert re.fullmatch(r"rank 2\n.*\n.* later than .*", page.point_at("#lateness canvas", 0.9))
    assert page.each("#overlap .culprit-name") == ["rank 2"]
    assert "not true overlap" in page.text("#overlap")
    assert page.each("#topology g:has(> .culprit) text")[0] == "rank 2"

    light = page.colour_at("#lateness canvas", 0.2, 0.5)
    page.open(page_of(bench), width=400, theme="dark")
    assert max(page.colour_at("#lateness canvas", 0.3, 0.5)) < 128 < min(light)
    assert page.value("document.documentElement.scrollWidth") == 400


def test_a_large_job_has_a_small_page_that_marks_its_slow_link(bench, browser):
    simulate(bench.recording, **LARGE, trouble="link", culprit=263, size=40)
    path = page_of(bench)
    assert path.stat().st_size < 500_000
    page = browser.open(path)
    assert page.value("document.querySelectorAll('*').length") < 2000
    assert re.fullmatch(r"rank 263 to rank \d+: .* slower .*", page.each(".guilty-label")[0])
    assert page.each(".hosts i", "it.className").index("culprit") == 263 // 8
    assert len(page.each(".hosts i")) == 64
    assert page.each("#lateness canvas", "it.height") == [2 * 128 + 22, 6 * 26 + 22]
    assert page.point_at("#lateness canvas", 0.5, 131 / 278).startswith(
        "rank 263, the latest of ranks 260-263"
    )
    # Ranks that share a cell keep their bytes.
    sent = sum(row["sent"] for row in bench.report()["traffic"])
    assert page.value("sum(data.traffic.direct) + sum(data.traffic.spread)") == pytest.approx(sent)
    assert page.point_at("#traffic canvas", 0.1, 0.05).startswith("ranks ")


def test_a_large_hang_is_a_few_boxes_that_lead_to_its_cause(bench, browser):
    simulate(bench.recording, **LARGE, trouble="absent", culprit=300, first_step=6)
    page = browser.open(page_of(bench))
    assert page.each("section", "it.id")[:2] == ["verdict", "waits"]
    assert page.each(".row:first-of-type .box", "it.innerText") == ["rank 300\nin no call"]
    groups = page.value("data.waits")
    assert 2 < len(groups) <= 24
    assert sum(group["count"] for group in groups[1:]) == len(bench.why()["findings"][0]["waiting"])
    for group in groups[1:]:
        assert min(groups[other]["distance"] for other in group["awaited"]) <= group["distance"]
    assert len(page.each("path.arrow")) == sum(len(group["awaited"]) for group in groups)


def test_a_hang_of_an_earlier_release_has_its_stack_and_graph(bench, browser):
    unpack_fixture(bench, "agent.tar.xz")
    page = browser.open(page_of(bench))
    assert len(page.each(".finding dd.code")) == 4
    assert page.each(".box.culprit b") == ["rank 1"]
    assert page.each("path.arrow", "it.getTotalLength() > 20") == [True]


def test_a_stalled_link_is_marked_in_the_graph_and_the_topology(bench, browser):
    replay(bench, "net-stall-4")
    page = browser.open(page_of(bench))
    groups = page.value("data.waits")
    (receiver,) = (group for group in groups if group["stalled"])
    assert "2" in receiver["ranks"]
    assert [groups[sender]["ranks"] for sender in receiver["stalled"]] == ["rank 1"]
    assert len(page.each("path.stalled")) == 1
    assert page.each(".guilty-label") == ["rank 1 to rank 2: stalled"]


def test_overlap_is_measured_from_the_kernels(bench, browser):
    trace(
        bench,
        """
        start_cuda()
        start, ms = now(), 1_000_000
        for name, begin, end in (("late", 90, 100), ("gemm", 0, 40), ("twin", 10, 30),
                                 ("ncclDevKernel_AllReduce", 30, 70)):
            kernel(name, (end - begin) * ms, begin=start + begin * ms)
        time.sleep(0.1)
        """,
    )
    page = browser.open(page_of(bench))
    assert page.point_at("#overlap .bar").splitlines()[1:] == [
        "40% computing",
        "10% computing and communicating",
        "30% only communicating",
        "20% idle",
    ]
    assert "during 25% of the communication" in page.text("#overlap")


def test_flame_graphs_show_where_one_rank_differs(bench, browser):
    job = bench.script("""
        from marking import region
        def fetch():
            with region("fetching"):
                time.sleep(1.5)
        world = Communicator(load(), rank := fork_ranks(3), 3)
        with region("step"):
            time.sleep(0.2)
            if rank == 1:
                fetch()
        world.complete()
        world.close()
    """)
    bench.record(job, "--sample")
    page = browser.open(page_of(bench))
    assert page.each("#flames option")[0] == "rank 1"
    assert "fetch (job0.py)" in page.each("#flames td")[0]
    page.point_at("#flames .choices button:last-child", click=True)
    assert page.each("#flames td")[:3:2] == ["fetching \u2039 step", "0"]
    # Of three rows, the last.
    tip = page.point_at("#flames canvas", 0.3, 0.85)
    assert re.fullmatch(r"fetching\n.* s in rank 1\n0 in the typical rank", tip)
    page.point_at("#flames canvas", 0.3, 0.85, click=True)
    assert page.point_at("#flames canvas", 0.99, 0.5).startswith("fetching")


def test_recorded_machines_are_drawn_and_give_a_model(bench, browser):
    steps = "world.complete(40, count=1 << 20)"
    examine(bench, make_hosts(bench), job=JOB.replace("world.complete(3)", steps))
    eventually(lambda: bench.report()["cost"]["calls"] == 160)
    page = browser.open(page_of(bench))
    names = page.each("#topology svg text")
    assert {"node0, ranks 0, 1", "rank 0", "rank 1", "GPU 1", "mlx5_0"} <= set(names)
    assert page.each("#bandwidth path.model", "it.getTotalLength() > 50") == [True]
    assert "in the model" in page.point_at("#bandwidth .point circle")


def test_names_from_the_job_stay_text(bench, browser):
    name = b"</script><img src=x onerror=alert(1)><!--'\"`&lt;{data}\xff"
    bench.recording = bench.directory / "<b>&amp;"
    job = bench.script(f"""
        from marking import region
        world = Communicator(load(), rank := fork_ranks(2), 2, name={name})
        with region({name}):
            world.complete(5)
        world.complete(count=rank + 1)
        world.close()
    """)
    simulate(other := bench.directory / "<i>other")
    bench.run(job, env={"NCCL_ODD": "</script><b>"})
    path = page_of(bench, "--baseline", other)
    page = browser.open(path)
    shown = name.decode(errors="replace")
    assert shown[:-1] in page.text(".finding h2")
    assert shown[:-1] in page.text("#traffic td")
    assert page.point_at("#flames canvas", 0.01, 0.75).startswith(shown)
    assert "</script><b>" in page.each("#changes td")
    assert (page.text("h1"), page.each("img"), len(page.each("script"))) == ("<b>&amp;", [], 2)
    # What a reader without scripts gets.
    assert re.search(r"<noscript><pre>MISMATCH [^<]*&lt;img[^<]*</pre>", path.read_text("utf-8"))


def test_sections_without_data_say_how_to_get_it(bench, browser):
    bench.record(["true"])
    page = browser.open(page_of(bench))
    assert page.text(".kind") == "NO VERDICT"
    assert page.each("section:not(.empty)", "it.id") == ["verdict", "cost"]
    assert all(page.each("section.empty", "it.querySelector('code') !== null"))
    assert page.each("#flames code") == ["ringside run --sample"]


def test_a_page_that_cannot_be_written_is_an_error(bench):
    simulate(bench.recording)
    assert bench.output("report", "--html", "-").startswith("<!DOCTYPE html>")
    for options, words in (
        (("--html", bench.directory / "absent/page"), "absent/page: No such file"),
        (("--html", "-", "--json"), "must name a file"),
        (("--html", "--json"), "--html: it needs a file's name before --json"),
        (("--html", "-", "--ranks", "900-999"), "no process has one of the ranks 900-999"),
    ):
        result = execute(RINGSIDE, "report", bench.recording, *options)
        assert (result.returncode, result.stdout, words in result.stderr) == (2, "", True)


def test_a_causal_profile_has_a_plot_for_each_function(bench, browser):
    for function, speedup in (("long_part", 0), ("long_part", 50), ("short_part", 25)):
        options = ["--causal-only", f"function:{function}", "--whole-run", "--speedups", speedup]
        bench.record([THREADS_JOB, "unmarked", 15], "--causal", "function", *options)
    page = browser.open(page_of(bench))
    assert sorted(page.each("#causal h3")) == ["long_part", "short_part"]
    assert len(page.each("#causal .point")) == 2
