"""Device metrics, through stand-ins of NVML and AMD SMI and a mock of sysfs."""

import json
import shutil
import struct
import subprocess

import pytest

from harness import BUILD, RINGSIDE, eventually, execute, first_finding, in_namespaces
from profiles import Trace
from rocm import STANDINS

NVML = {"LD_LIBRARY_PATH": BUILD / "lib/standin-nvml"}
H100, IDLE_H100, MI300, MI210 = "0000:12:00.0", "0000:22:00.0", "0000:c3:00.0", "0001:05:00.0"
GIBIBYTE = 1 << 30
NOT_TOLD = 2**64 - 1
# By the revision of gpu_metrics: its size, and where its residencies and link counters begin.
GPU_METRICS = {
    4: (288, None, 104),
    5: (360, None, 176),
    6: (1664, 32, 128),
    7: (2208, 40, 136),
    8: (3872, 40, 136),
}


def replace(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    new = path.with_name("new")
    new.write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())
    new.rename(path)


class Machine:
    """Runs a job until told to end it, on GPUs that the test moves on."""

    def __init__(self, bench):
        self.bench = bench
        self.sys = bench.directory / "sys"
        self.step_file = bench.directory / "step"

    def add_card(self, number, bus_id, files):
        folder = self.sys / "bus/pci/devices" / bus_id
        for name, content in ({"vendor": "0x1002"} | files).items():
            replace(folder / name, content)
        for name in (f"card{number}", f"renderD{128 + number}"):
            (self.sys / "class/drm" / name).mkdir(parents=True)
            (self.sys / "class/drm" / name / "device").symlink_to(
                f"../../../bus/pci/devices/{bus_id}"
            )
        return folder

    def with_own_sysfs(self, command):
        mount = ["sh", "-c", 'mount --bind sys /sys && exec "$@"', "-"]
        return [*in_namespaces("--mount"), *mount, *command]

    def start(self, env, *options, job=("cat",)):
        command = self.bench.wrap(job, "--metrics-period", "0.05", *options)
        if self.sys.exists():
            command = self.with_own_sysfs(command)
        env = env | {"STANDIN_STEP": self.step_file}
        self.run = self.bench.spawn(command, env=env, stdin=subprocess.PIPE)

    def go_to_step(self, step):
        replace(self.step_file, step)

    def figures(self, bus_id, *options):
        """The last value of each of a GPU's measures, or its total."""
        result = execute(RINGSIDE, "report", self.bench.recording, "--json", *options)
        return {
            entry["name"].removeprefix(f"GPU {bus_id} "): entry.get("last", entry.get("total"))
            for entry in (json.loads(result.stdout)["metrics"] if result.returncode == 0 else [])
            if entry.get("device") == bus_id
        }

    def wait_for(self, bus_id, expected):
        eventually(lambda: expected.items() <= self.figures(bus_id).items())

    def finish(self):
        self.run.communicate(timeout=30)
        assert self.run.returncode == 0
        return self.run.errors()


@pytest.fixture
def machine(bench):
    return Machine(bench)


def gpu_metrics(revision, cycles=0, power=0, memory_heat=0, read=0, written=0):
    size, residencies, links = GPU_METRICS[revision]
    content = bytearray(b"\xff" * size)
    struct.pack_into("<HBB", content, 0, size, 1, revision)
    if residencies:
        struct.pack_into("<6I", content, residencies, cycles, 0, power, 0, 0, memory_heat)
    struct.pack_into("<16Q", content, links, NOT_TOLD, *[read] * 7, NOT_TOLD, *[written] * 7)
    return bytes(content)


def attribute(number, *values, width=8, unit=0):
    """One of gpu_metrics 1.9. Its type is the unsigned one of that width."""
    descriptor = unit << 24 | 2 * (width.bit_length() - 1) << 20 | number << 10 | len(values)
    return struct.pack("<Q", descriptor) + b"".join(v.to_bytes(width, "little") for v in values)


def described_metrics(*attributes, revision=9, count=None):
    body = b"".join(attributes)
    return struct.pack("<HBBI", 8 + len(body), 1, revision, count or len(attributes)) + body


def amd_smi(family):
    return {"LD_LIBRARY_PATH": STANDINS / f"smi-{family}"}


def test_an_xid_names_the_rank_whose_gpu_has_failed(machine):
    job = machine.bench.script(f"""
        rank = int(os.fork() == 0)
        os.environ |= {{"RANK": str(rank), "STANDIN_BUS_ID": ["{H100}", "{IDLE_H100}"][rank]}}
        ctypes.CDLL("{BUILD}/lib/standin-cuda/libcuda.so.1")
        world = Communicator(load(), rank, 2)
        world.complete(3)
        world.get_stuck()
        hang()
    """)
    machine.start(NVML | {"STANDIN_NVML": "xid"}, "--stall-after", 1, job=job)
    assert first_finding(machine.bench.wait_for_finding()) == ("unexplained", [])
    machine.go_to_step(1)
    eventually(lambda: first_finding(machine.bench.why()) == ("error", [1]))
    assert "Xid 79: it has fallen off the bus" in machine.bench.why_text().stdout


@pytest.mark.parametrize(("driver", "reserved"), [("new", 0), ("old", GIBIBYTE)])
def test_nvml_figures_are_recorded_in_their_units(machine, driver, reserved):
    machine.start(NVML | {"STANDIN_NVML": driver})
    machine.wait_for(H100, {"busy": 0})
    machine.go_to_step(1)
    machine.wait_for(H100, {"busy": 90, "links received": 10 << 40, "PCIe sending": 102_400})
    assert machine.finish() == ""
    assert machine.figures(H100) == {
        "busy": 90,
        "memory busy": 35,
        "memory used": 60 * GIBIBYTE + reserved,
        "memory size": 80 * GIBIBYTE,
        "power": pytest.approx(650.5),
        "power limit": pytest.approx(700),
        "temperature": 78,
        "memory temperature": 44,
        "clock": 1.98e9,
        "memory clock": 2.619e9,
        "throttled by power": 100,
        "throttled by heat": 0,
        "throttled by hardware": 0,
        "links sent": 5 << 40,
        "links received": 10 << 40,
        "PCIe sending": 102_400,
        "PCIe receiving": 307_200,
    }
    idle = machine.figures(IDLE_H100)
    assert idle["throttled by power"] == 0 and "memory temperature" not in idle


def test_link_totals_outlast_a_reset_of_the_gpu(machine):
    machine.start(NVML)
    machine.wait_for(H100, {"busy": 0})
    machine.go_to_step(1)
    machine.wait_for(H100, {"links sent": 5 << 40})
    machine.go_to_step(2)
    machine.wait_for(H100, {"temperature": 79})
    machine.go_to_step(3)
    machine.wait_for(H100, {"links sent": (5 << 40) + GIBIBYTE})
    assert machine.finish() == ""


def test_the_report_gives_means_over_time(machine, bench):
    machine.start(NVML)
    machine.wait_for(H100, {"busy": 0})
    machine.go_to_step(1)
    machine.wait_for(H100, {"links sent": 5 << 40})
    machine.finish()
    (first, _), (busy_from, _) = bench.query(
        f"SELECT time_ns, value FROM points JOIN series ON id = series_id WHERE name = 'GPU {H100} busy'"
    )
    end = bench.report()["duration"] * 1e9
    (row,) = (line for line in bench.output("report").splitlines() if H100 in line)
    share = (end - busy_from) / (end - first)
    assert float(row.split("%")[0]) == pytest.approx(90 * share, abs=0.6)
    assert "60 GiB" in row and "1.98 GHz" in row and "5 TiB" in row
    assert float(row.split("throttled by power ")[1].split("%")[0]) == pytest.approx(
        100 * share, abs=1
    )


@pytest.mark.parametrize("family", [24, 25, 26])
def test_amd_smi_figures_are_recorded_in_their_units(machine, family):
    machine.start(amd_smi(family))
    machine.wait_for(MI300, {"busy": 0})
    machine.go_to_step(1)
    machine.wait_for(MI300, {"busy": 97, "links sent": 7 * 3000 * 1024})
    assert machine.finish() == ""
    assert machine.figures(MI300) == {
        "busy": 97,
        "memory busy": 12,
        "memory used": 150 * GIBIBYTE,
        "memory size": 192 * GIBIBYTE,
        "power": 710,
        "power limit": pytest.approx(750),
        "temperature": 81,
        "memory temperature": 62,
        "clock": 2.1e9,
        "memory clock": 1.3e9,
        "links sent": 7 * 3000 * 1024,
        "links received": 7 * 1000 * 1024,
    }
    older = machine.figures(MI210)
    assert (older["power"], older["temperature"]) == (41, 39)
    assert "memory busy" not in older and "links sent" not in older


def test_amd_smi_is_found_under_rocm_path_and_25_1_has_the_old_layout(machine, bench):
    shutil.copytree(STANDINS / "smi-24", bench.directory / "rocm/lib")
    machine.start({"ROCM_PATH": bench.directory / "rocm", "STANDIN_SMI_VERSION": "25 1"})
    machine.wait_for(MI300, {"power": 130})
    assert machine.finish() == ""


def later_amd_smi(bench, major, minor):
    """With the layouts of 26, and like ROCm's wheels without a link that has no version."""
    folder = bench.directory / "smi"
    folder.mkdir()
    shutil.copy(STANDINS / "smi-26/libamd_smi.so.26", folder / f"libamd_smi.so.{major}")
    return {"LD_LIBRARY_PATH": folder, "STANDIN_SMI_VERSION": f"{major} {minor}"}


def test_amd_smi_27_is_used_whatever_its_minor_version(machine, bench):
    machine.start(later_amd_smi(bench, 27, 40))
    machine.wait_for(MI300, {"power": 130, "temperature": 81})
    assert machine.finish() == "" and bench.report()["notes"] == []


def test_an_unknown_amd_smi_is_refused_and_sysfs_takes_over(machine, bench):
    machine.add_card(0, MI300, {"gpu_busy_percent": 55})
    machine.start(later_amd_smi(bench, 28, 0))
    machine.wait_for(MI300, {"busy": 55})
    assert "AMD SMI 28 is not used" in machine.finish()
    assert "AMD SMI 28 is not used" in bench.output("report")
    assert machine.figures(MI300) == {"busy": 55} and machine.figures(MI210) == {}


def test_sysfs_figures_are_recorded_in_their_units(machine):
    sensors = {
        "power1_input": 512_000_000,
        "power1_cap": 750_000_000,
        "temp2_label": "junction",
        "temp2_input": 71_000,
        "temp3_label": "mem",
        "temp3_input": 58_000,
        "freq1_label": "sclk",
        "freq1_input": 2_100_000_000,
        "freq2_label": "mclk",
        "freq2_input": 1_300_000_000,
    }
    files = {
        "gpu_busy_percent": 88,
        "mem_busy_percent": 21,
        "mem_info_vram_used": 5 * GIBIBYTE,
        "mem_info_vram_total": 192 * GIBIBYTE,
    }
    machine.add_card(1, MI300, files | {f"hwmon/hwmon4/{name}": sensors[name] for name in sensors})
    older = {"power1_average": 41_000_000, "temp1_label": "edge", "temp1_input": 39_000}
    hotspot_throttling = struct.pack("<HBB108xQ", 120, 1, 3, 1 << 36)
    machine.add_card(
        2,
        MI210,
        {f"hwmon/hwmon5/{name}": older[name] for name in older}
        | {"gpu_busy_percent": "N/A", "gpu_metrics": hotspot_throttling},
    )
    machine.add_card(0, "0000:02:00.0", files | {"vendor": "0x1a03"})
    machine.add_card(3, "0000:03:00.0", files | {"power/runtime_status": "suspended"})
    machine.start({})
    machine.wait_for("0000:03:00.0", {"busy": 0})
    assert machine.finish() == ""
    assert machine.figures(MI300) == pytest.approx(
        {
            "busy": 88,
            "memory busy": 21,
            "memory used": 5 * GIBIBYTE,
            "memory size": 192 * GIBIBYTE,
            "power": 512,
            "power limit": 750,
            "temperature": 71,
            "memory temperature": 58,
            "clock": 2.1e9,
            "memory clock": 1.3e9,
        }
    )
    assert machine.figures(MI210) == pytest.approx(
        {
            "power": 41,
            "temperature": 39,
            "throttled by power": 0,
            "throttled by heat": 100,
            "throttled by hardware": 0,
        }
    )
    assert machine.figures("0000:02:00.0") == {} and machine.figures("0000:03:00.0") == {"busy": 0}


@pytest.mark.parametrize("revision", GPU_METRICS)
def test_gpu_metrics_gives_links_and_throttling(machine, revision):
    # The count of cycles wraps.
    before = gpu_metrics(revision, cycles=2**32 - 400, power=7, read=50, written=60)
    card = machine.add_card(0, MI300, {"gpu_busy_percent": 1, "gpu_metrics": before})
    machine.start({})
    machine.wait_for(MI300, {"busy": 1})
    replace(card / "gpu_metrics", gpu_metrics(revision, 600, 257, 100, read=150, written=360))
    expected = {"busy": 1, "links received": 7 * 100 * 1024, "links sent": 7 * 300 * 1024}
    if revision >= 6:
        expected |= {"throttled by power": 25, "throttled by heat": 10, "throttled by hardware": 0}
    machine.wait_for(MI300, expected)
    assert machine.finish() == "" and machine.figures(MI300) == expected


# Linux has widened the count of cycles first, and the other counters later.
@pytest.mark.parametrize(("revision", "cycles_width", "width"), [(9, 4, 4), (9, 8, 4), (12, 8, 8)])
def test_gpu_metrics_that_describes_itself_gives_links_and_throttling(
    machine, revision, cycles_width, width
):
    def table(cycles, power, memory_heat, read, written):
        residencies = enumerate([0, power, 0, 0, memory_heat], 10)
        return described_metrics(
            attribute(0, 71, width=2, unit=2),
            attribute(1000, 1, 2, 3, width=1),
            attribute(9, cycles % 256**cycles_width, width=cycles_width),
            *(attribute(number, value, width=width) for number, value in residencies),
            attribute(29, NOT_TOLD, *[read] * 7, unit=9),
            attribute(30, NOT_TOLD, *[written] * 7, unit=9),
            revision=revision,
        )

    before = table(2**32 - 400, 7, 0, 50, 60)
    card = machine.add_card(0, MI300, {"gpu_busy_percent": 1, "gpu_metrics": before})
    machine.start({})
    machine.wait_for(MI300, {"busy": 1})
    replace(card / "gpu_metrics", table(2**32 + 600, 257, 100, 150, 360))
    expected = {"busy": 1, "links received": 7 * 100 * 1024, "links sent": 7 * 300 * 1024}
    expected |= {"throttled by power": 25, "throttled by heat": 10, "throttled by hardware": 0}
    machine.wait_for(MI300, expected)
    assert machine.finish() == "" and machine.figures(MI300) == expected


def test_gpu_metrics_that_is_not_understood_gives_nothing(machine):
    links = attribute(29, *[5] * 8)
    contents = {
        "empty": b"",
        "cut short": gpu_metrics(6)[:50],
        "a processor's graphics": b"\x78\x00\x02\x03" + bytes(116),
        "cut in the values": described_metrics(links)[:-1],
        "cut in the descriptor": described_metrics(links)[:12],
        "endless": described_metrics(bytes(4000), count=2**32 - 2),
        "beyond the count": described_metrics(attribute(0, 1), links, count=1),
        "after an unknown type": described_metrics(struct.pack("<Q", 8 << 20), links),
    }
    gpus = {case: f"0000:1{number}:00.0" for number, case in enumerate(contents)}
    for number, (case, content) in enumerate(contents.items()):
        machine.add_card(number, gpus[case], {"gpu_busy_percent": 1, "gpu_metrics": content})
    machine.start({})
    machine.wait_for(max(gpus.values()), {"busy": 1})
    assert machine.finish() == ""
    figures = {case: machine.figures(gpu) for case, gpu in gpus.items()}
    assert figures == {case: {"busy": 1} for case in contents}


def test_an_unknown_format_of_gpu_metrics_loses_only_itself_and_is_told_once(machine, bench):
    for number, gpu in enumerate([MI300, MI210]):
        machine.add_card(number, gpu, {"gpu_metrics": b"\x78\x00\x04\x01" + bytes(116)})
    machine.start(amd_smi(26))
    machine.wait_for(MI300, {"power": 130})
    checks = execute(*machine.with_own_sysfs([RINGSIDE, "doctor", "--json"]), cwd=bench.directory)
    for told in (machine.finish(), bench.output("report"), checks.stdout):
        assert told.count("gpu_metrics 4.1 is not read") == 1


def test_amd_smi_is_preferred_and_throttling_comes_from_sysfs(machine):
    card = machine.add_card(0, MI300, {"gpu_busy_percent": 1, "gpu_metrics": gpu_metrics(7)})
    machine.start(amd_smi(26))
    machine.wait_for(MI300, {"power": 130})
    replace(card / "gpu_metrics", gpu_metrics(7, cycles=100, power=40))
    machine.wait_for(MI300, {"throttled by power": 40, "busy": 0})
    assert machine.finish() == ""


def rank_job(bench, rank):
    """Rank 1 is RCCL's stand-in, which is on the MI300. Rank 0's GPU is not known."""
    return bench.script(f"""
        world = Communicator(load(vendor="{"rccl" if rank == 1 else "nccl"}"), {rank}, 2)
        world.complete()
        print("ready")
        sys.stdin.read()
        world.close()
        """)


def test_gpus_are_matched_to_ranks_and_shown_once_though_each_rank_has_an_agent(bench):
    machines = [Machine(bench), Machine(bench)]
    for rank, machine in enumerate(machines):
        machine.start(amd_smi(26) | {"RANK": rank}, job=rank_job(bench, rank))
        assert machine.run.stdout.readline() == "ready\n"
    machine.wait_for(MI210, {"power": 41})
    assert [each.finish() for each in machines] == ["", ""]
    powers = [
        entry
        for entry in bench.report()["metrics"]
        if entry.get("device") in (MI300, MI210) and entry["name"].endswith(" power")
    ]
    assert sorted((entry["name"], entry["ranks"]) for entry in powers) == [
        (f"GPU {MI300} power", [1]),
        (f"GPU {MI210} power", []),
    ]
    assert f"GPU {MI300} (rank 1, " in bench.output("report")
    assert bench.query("""SELECT device, rank, value FROM series JOIN series_ranks ON id = series_ranks.series_id
        JOIN points ON id = points.series_id WHERE name LIKE '% power'""") == [(MI300, 1, 130)]
    counters = Trace(bench.export("perfetto")).counters
    assert [value for _, value in counters[f"GPU {MI300} power (rank 1)"]] == [130]
    assert machine.figures(MI300, "--ranks", "0") == {}


def test_the_category_can_be_left_out(machine):
    machine.go_to_step(1)
    machine.start(NVML | {"STANDIN_NVML": "crash"}, "--without", "devices")
    eventually(lambda: execute(RINGSIDE, "report", machine.bench.recording).returncode == 0)
    assert machine.finish() == "" and machine.figures(H100) == {}


def test_a_driver_that_hangs_holds_up_neither_the_recording_nor_the_exit(machine, bench):
    job = bench.script("""
        sys.stdin.readline()
        Communicator(load(), 0, 1).complete(3)
        sys.stdin.read()
        """)
    machine.start(NVML | {"STANDIN_NVML": "hang"}, "--stall-after", "1", job=job)
    machine.wait_for(H100, {"busy": 0})
    machine.go_to_step(1)
    eventually(lambda: "the GPU driver has not answered" in machine.run.errors())
    print(file=machine.run.stdin, flush=True)
    eventually(lambda: [total["calls"] for total in bench.report()["calls"]] == [3])
    assert "still being written" not in machine.finish()


def test_a_library_that_crashes_takes_only_its_own_figures_along(machine, bench):
    machine.start(NVML | {"STANDIN_NVML": "crash"})
    machine.wait_for(H100, {"busy": 0})
    machine.go_to_step(1)
    eventually(lambda: "GPUs are no longer measured" in machine.run.errors())
    assert "the agent" not in machine.finish()
    assert [process["name"] for process in bench.report()["processes"]] == ["cat"]


@pytest.mark.parametrize(
    ("env", "works", "detail"),
    [
        (NVML, True, "2 GPUs through NVML"),
        (amd_smi(25), True, "2 GPUs through AMD SMI, without throttled by power"),
        (amd_smi(26) | {"STANDIN_SMI_VERSION": "28 0"}, False, "AMD SMI 28 is not used"),
    ],
)
def test_doctor_says_what_is_measured(env, works, detail):
    checks = json.loads(execute(RINGSIDE, "doctor", "--json", env=env).stdout)["checks"]
    (check,) = (check for check in checks if check["subject"] == "devices")
    assert (check["works"] == "yes") == works and detail in check["detail"]
