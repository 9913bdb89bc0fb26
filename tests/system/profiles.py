"""Reads what the system profiler writes."""

import collections
import csv
import os
import sys
import textwrap
from dataclasses import dataclass, field

import pytest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema

from harness import BUILD, execute
from kernel import TASK_CLOCK, permits_perf_event

SAMPLED_JOB = BUILD / "bin/standin-sampled-job"
FORKING_JOB = BUILD / "bin/standin-forking-job"
CONTAINER = BUILD / "bin/standin-container"
LIBRARIES = [BUILD / f"lib/libstandin-{name}.so" for name in ("first", "second")]


def marking_job(bench, source, python=sys.executable):
    """A command that runs Python with the names of `marking` at hand, from the file's line 2."""
    path = bench.directory / f"marking{len(list(bench.directory.glob('marking*.py')))}.py"
    path.write_text(
        "import os, sys, threading, time; from marking import *" + textwrap.dedent(source)
    )
    return [python, path]


def needs_perf():
    if not permits_perf_event(TASK_CLOCK):
        pytest.skip("perf events are not permitted here")


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def counts(profile):
    return {entry["name"]: entry["count"] for entry in profile["flat"]}


def call_paths(profile):
    """Counts by the path of calls."""
    found, path = {}, []
    for entry in profile["tree"]:
        path[entry["depth"] :] = [entry["name"]]
        found[" ".join(path)] = entry["count"]
    return found


def folded(bench, *options):
    """Seconds by stack, each a tuple from the outermost frame."""
    lines = bench.export("folded", *options).read_text().splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines)
    return {tuple(stack.split(";")): int(weight) / 1e6 for stack, weight in pairs}


def time_under(stacks, *frames):
    """In the stacks that have these frames one after another."""
    return sum(
        seconds
        for stack, seconds in stacks.items()
        if any(stack[at : at + len(frames)] == frames for at in range(len(stack)))
    )


@dataclass
class Slice:
    name: str
    category: str
    track: int
    depth: int
    begin: int
    end: int = 0
    flows: list = field(default_factory=list)
    arguments: dict = field(default_factory=dict)


class Trace:
    """A Perfetto trace, decoded by Perfetto's schema. It checks all that a reader relies on."""

    def __init__(self, path):
        trace = schema.Trace.FromString(path.read_bytes())
        size = trace.ByteSize()
        trace.DiscardUnknownFields()
        assert trace.ByteSize() == size, "the schema lacks some fields"
        self.tracks, self.slices, self.instants, self.samples = {}, [], [], []
        self.counters = collections.defaultdict(list)
        self.open, self.last_times = collections.defaultdict(list), {}
        for packet in trace.packet:
            if packet.sequence_flags & packet.SEQ_INCREMENTAL_STATE_CLEARED:
                self.interned = collections.defaultdict(dict)
            for kind, entries in packet.interned_data.ListFields():
                self.interned[kind.name] |= {entry.iid: entry for entry in entries}
            if packet.HasField("track_descriptor"):
                track = packet.track_descriptor
                assert not track.parent_uuid or track.parent_uuid in self.tracks
                self.tracks[track.uuid] = track
            elif packet.HasField("perf_sample"):
                self.add_sample(packet.perf_sample)
            else:
                self.add_event(packet.timestamp, packet.track_event)
        assert not any(self.open.values()), "some slices never end"
        for kind, key in (("process", "pid"), ("thread", "tid")):
            ids = [
                getattr(getattr(each, kind), key)
                for each in self.tracks.values()
                if each.HasField(kind)
            ]
            assert len(ids) == len(set(ids))

    def add_sample(self, sample):
        frames = [
            self.interned["frames"][id]
            for id in self.interned["callstacks"][sample.callstack_iid].frame_ids
        ]
        assert all(frame.mapping_id in self.interned["mappings"] for frame in frames)
        self.samples.append(
            [
                self.interned["function_names"][frame.function_name_id].str.decode()
                for frame in frames
            ]
        )

    def add_event(self, time, event):
        track = self.tracks[event.track_uuid]
        if event.type == event.TYPE_COUNTER:
            self.counters[track.name].append((time, event.double_counter_value))
            return
        assert time >= self.last_times.get(track.uuid, 0), "a track goes back in time"
        self.last_times[track.uuid] = time
        stack = self.open[track.uuid]
        if event.type == event.TYPE_SLICE_END:
            piece = stack.pop()
        else:
            name = self.interned["event_names"][event.name_iid].name
            category = self.interned["event_categories"][event.category_iids[0]].name
            piece = Slice(name, category, track.uuid, len(stack), time, flows=list(event.flow_ids))
            (self.instants if event.type == event.TYPE_INSTANT else self.slices).append(piece)
            if event.type == event.TYPE_SLICE_BEGIN:
                stack.append(piece)
        piece.end = time
        for annotation in event.debug_annotations:
            key = self.interned["debug_annotation_names"][annotation.name_iid].name
            piece.arguments[key] = getattr(annotation, annotation.WhichOneof("value"))

    def named(self, name):
        return [piece for piece in self.slices if piece.name == name]

    def process_names(self):
        return sorted(
            each.process.process_name for each in self.tracks.values() if each.HasField("process")
        )


def ask_trace_processor(path, statement):
    program = os.environ.get("TRACE_PROCESSOR")
    if not program:
        pytest.skip("TRACE_PROCESSOR does not name Perfetto's trace_processor")
    query = path.with_suffix(".sql")
    query.write_text(statement)
    result = execute(program, "-q", query, path)
    assert result.returncode == 0, result.stderr
    return [tuple(row) for row in csv.reader(result.stdout.strip().splitlines())][1:]
