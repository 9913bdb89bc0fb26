"""Plays a captured NCCL or RCCL job to the plugin in NCCL_PROFILER_PLUGIN, one process per rank.

The pace and the deaths are the capture's. tests/data/captures/README.md describes the files.
"""

import argparse
import ctypes
import json
import lzma
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from nccl_abi import Plugin

Event = dict[str, Any]
START_DELAY_NANOSECONDS = 200_000_000


def sleep_until(nanoseconds: int) -> None:
    time.sleep(max(0, nanoseconds - time.monotonic_ns()) / 1e9)


def play(plugin: Plugin, events: list[Event], shift: int, left_out: set[str]) -> None:
    contexts: dict[int, int | None] = {}
    handles: dict[int, int | None] = {0: None}
    # The tests preload this (tests/standins/held_clock.cc).
    hold_clock = getattr(ctypes.CDLL(None), "hold_clock", lambda _: None)
    for event in events:
        sleep_until(event["t"] + shift)
        hold_clock(ctypes.c_int64(event["t"] + shift))
        if event["call"] == "init":
            identifier = int(event["commId"], 16)
            contexts[event["ctx"]] = plugin.init(
                identifier, event["rank"], event["nRanks"], event["nNodes"]
            )
        elif event["call"] == "start" and event["type"] not in left_out:
            fields: Event = event | {
                "pid": os.getpid(),
                "parentGroup": handles.get(event.get("parentGroup", 0)),
            }
            parent = handles.get(fields.pop("parent"))
            handles[event["h"]] = plugin.start(
                contexts[event["ctx"]], event["type"], parent, **fields
            )
        elif event["call"] == "state":
            plugin.state(
                handles.get(event["h"]), event["state"], *([event["arg"]] if "arg" in event else [])
            )
        elif event["call"] == "stop":
            plugin.stop(handles.get(event["h"]))
        elif event["call"] == "finalize":
            plugin.finalize(contexts[event["ctx"]])
        hold_clock(ctypes.c_int64(0))


def stand_still_as_the_real_rank_did() -> None:
    while True:
        time.sleep(60)


def end_like(code: int, finalized: bool) -> None:
    if code < 0:
        os.kill(os.getpid(), -code)
    if finalized:
        sys.exit(code)
    os._exit(code)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", type=Path)
    parser.add_argument("--without-proxy-events", action="store_true", help="as on a single node")
    parser.add_argument(
        "--keep-hanging", action="store_true", help="do not kill the ranks that hang"
    )
    parser.add_argument(
        "--library", help="whose logger the plugin gets, and so takes for its caller"
    )
    arguments = parser.parse_args()
    logger = None
    if arguments.library:
        logger = ctypes.cast(ctypes.CDLL(arguments.library).ncclDebugLog, ctypes.c_void_p).value
    run = json.loads((arguments.capture / "run.json").read_text())
    streams = [
        [
            json.loads(line)
            for line in lzma.decompress(
                (arguments.capture / f"rank{rank}.jsonl.xz").read_bytes()
            ).splitlines()
        ]
        for rank in range(run["ranks"])
    ]
    shift = (
        time.monotonic_ns() + START_DELAY_NANOSECONDS - min(events[0]["t"] for events in streams)
    )
    left_out = {"ProxyOp", "ProxyStep"} if arguments.without_proxy_events else set()

    children = []
    hung = []
    # It reads as ended once every rank has died, or played all its events and stands still.
    all_played, still_playing = os.pipe()
    for rank, events in enumerate(streams):
        ended = run["ended"].get(str(rank))
        if child := os.fork():
            children.append(child)
            hung += [] if ended else [child]
            continue
        play(Plugin(run.get("interface", 5), logger=logger), events, shift, left_out)
        if not ended:
            os.close(still_playing)
            stand_still_as_the_real_rank_did()
        sleep_until(ended["t"] + shift)
        end_like(ended["code"], any(event["call"] == "finalize" for event in events))

    os.close(still_playing)
    if not arguments.keep_hanging:
        # On a busy machine the ranks fall behind, and the kill must not catch up with them.
        os.read(all_played, 1)
        last = max(each["t"] for each in [*run["ended"].values(), *(s[-1] for s in streams)])
        time.sleep(max(0, run["end"] - last) / 1e9)
        for child in hung:
            os.kill(child, signal.SIGKILL)
    for child in children:
        os.waitpid(child, 0)


if __name__ == "__main__":
    main()
