"""Seeded jobs of collectives, groups, sends, captures, replays, streams and splits. Each is healthy,
or has one fault at a random place.

    sequences.py healthy FIRST_SEED COUNT    one after the other, in the same processes
    sequences.py faulty SEED
"""

import dataclasses
import random
import sys
from ctypes import byref, c_int, c_size_t, c_void_p

from gpu_rank import FOR_EVER, die, start_ranks, stay_away

COLLECTIVES = ("AllReduce", "AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce")
EXCHANGES = ("collective", "collective", "collectives", "shift", "all-to-all", "pair", "mixed")
FAULTS = ("absent", "gpu-blocked", "blocked-in-graph", "mismatch", "dead", "left")


@dataclasses.dataclass(eq=False)
class Step:
    kind: str
    # An index: among the communicators, or for a replay among the graphs.
    of: int = 0
    stream: int = 0
    # Functions, counts and roots.
    calls: tuple = ()
    body: tuple = ()
    # Chooses among the forms of its kind.
    number: int = 0


def make_exchange(dice, communicators, stream):
    calls = [
        (dice.choice(COLLECTIVES), dice.choice((1, 256, 5000, 1 << 18)), dice.randrange(6))
        for _ in range(dice.randint(2, 3))
    ]
    kind = dice.choice(EXCHANGES)
    return Step(kind, dice.randrange(communicators), stream, tuple(calls), (), dice.randrange(6))


def make_steps(dice):
    steps, communicators, graphs = [], 1, 0
    for _ in range(dice.randint(8, 16)):
        kinds = ["exchange"] * 6 + ["compute", "wait", "capture", "capture", "split", "simulate"]
        kind, stream = dice.choice(kinds + ["replay"] * 4 * bool(graphs)), dice.randrange(2)
        step = Step(kind, stream=stream, number=dice.randrange(120))
        if kind == "exchange":
            step = make_exchange(dice, communicators, stream)
        elif kind == "capture":
            streams = dice.choice(([stream], [stream], [0, 1]))
            step.body = tuple(
                make_exchange(dice, communicators, dice.choice(streams))
                for _ in range(dice.randint(1, 4))
            )
            graphs += 1
        elif kind == "replay":
            step.of = dice.randrange(graphs)
        elif kind == "split" and communicators == 2:
            continue
        communicators += kind == "split"
        steps.append(step)
    return steps


@dataclasses.dataclass
class Plan:
    size: int
    blocks: bool
    steps: list
    fault: str = ""
    culprit: int = 0
    place: Step | None = None

    def colors(self):
        """Of the split. With three ranks, one may be left by itself."""
        [number] = [step.number for step in self.steps if step.kind == "split"]
        return [int(self.size > 2 and rank == number % 4) for rank in range(self.size)]

    def members(self, step):
        colors = self.colors() if step.of else [0] * self.size
        return [rank for rank in range(self.size) if colors[rank] == colors[self.culprit]]

    def involves_culprit(self, step):
        members = self.members(step)
        return len(members) > 1 and (step.kind != "pair" or self.culprit in members[:2])

    def places(self):
        exchanges = [s for s in self.steps if s.kind in EXCHANGES and self.involves_culprit(s)]
        captures = [step for step in self.steps if step.kind == "capture"]
        replays = [step for step in self.steps if step.kind == "replay"]
        bodies = {step: captures[step.of].body for step in replays}
        if self.fault == "mismatch":
            return [step for step in exchanges if step.kind == "collective"]
        if self.fault == "blocked-in-graph":
            return [s for body in bodies.values() for s in body if self.involves_culprit(s)]
        return exchanges + [s for s in replays if any(map(self.involves_culprit, bodies[s]))]

    def findings(self):
        """The kinds and the culprits that are right. A rank that stays away from sends has also not
        posted its side, and the others may get as far as a split before they wait for it."""
        if self.fault == "mismatch":
            members = self.members(self.place)
            return {"mismatch"}, members if len(members) == 2 else [self.culprit]
        kinds = {"gpu-blocked" if "blocked" in self.fault else self.fault}
        if self.fault == "left" or (self.fault == "absent" and self.place.kind != "collective"):
            kinds |= {"unmatched-p2p", "init"} if self.fault == "absent" else {"unmatched-p2p"}
        return kinds, [self.culprit]


def make_plan(seed, size=None, is_faulty=False):
    dice = random.Random(seed)
    fault = FAULTS[seed % len(FAULTS)] if is_faulty else ""
    while True:
        plan = Plan(size or dice.choice((2, 3)), dice.random() < 0.8, make_steps(dice), fault)
        plan.culprit = dice.randrange(plan.size)
        if not fault:
            return plan
        if places := plan.places():
            plan.place = dice.choice(places)
            return plan


class Player:
    def __init__(self, rank, plan):
        self.rank, self.plan = rank, plan
        self.communicators, self.graphs = [rank.join(plan.blocks)], []

    def has_fault(self, step):
        is_here = step is self.plan.place and self.rank.number == self.plan.culprit
        return self.plan.fault if is_here else ""

    def exchange(self, step):
        rank, among, stream = self.rank, self.communicators[step.of], step.stream
        own, size = rank.ask("CommUserRank", among), rank.ask("CommCount", among)
        count = step.calls[0][1]
        calls = [(function, count, root % size) for function, count, root in step.calls]
        shift = [("Send", count, (own + 1) % size), ("Recv", count, (own - 1) % size)]
        if step.kind == "collective":
            function, count, root = calls[0]
            rank.call(among, function, count + (self.has_fault(step) == "mismatch"), root, stream)
        elif step.kind == "pair":
            if own < 2 <= size:
                rank.call(among, ("Send", "Recv")[(own + step.number) % 2], count, 1 - own, stream)
        else:
            to_all = [(way, count, peer) for peer in range(size) for way in ("Send", "Recv")]
            kinds = {"collectives": calls, "shift": shift, "all-to-all": to_all}
            with rank.group(among):
                for call in kinds.get(step.kind, shift + calls):
                    rank.call(among, *call, stream)

    def capture(self, step):
        rank = self.rank

        def body():
            for each in step.body:
                if self.has_fault(each):
                    rank.compute(FOR_EVER, each.stream)
                elif each.number < 2:
                    rank.compute(1e-5, each.stream)
                self.exchange(each)

        # Connections are made on first use, which a capture must not be.
        for each in step.body:
            self.exchange(each)
        forks = any(each.stream != step.stream for each in step.body)
        graph = original = rank.capture(body, step.number % 3, step.stream, forks)
        form = step.number // 3 % 8
        if form == 0:
            graph = rank.make("GraphClone", original)
        elif form == 1:
            graph = rank.make("GraphCreate", 0)
            rank.make("GraphAddChildGraphNode", graph, None, c_size_t(0), original)
        if graph is not original:
            rank.gpu("GraphDestroy", original)
        self.graphs.append(rank.instantiate(graph))
        if form == 2 and len(step.body) == 1:
            again = rank.capture(body, step.number % 3, step.stream, forks)
            rank.gpu("GraphExecUpdate", self.graphs[-1], again, byref(c_void_p()), byref(c_int()))
            rank.gpu("GraphDestroy", again)

    def take(self, step):
        rank, world = self.rank, self.communicators[0]
        if step.kind in EXCHANGES:
            self.exchange(step)
        elif step.kind == "capture":
            self.capture(step)
        elif step.kind == "replay":
            for _ in range(1 + step.number % 3):
                rank.replay(self.graphs[step.of], step.stream)
        elif step.kind == "split":
            self.communicators.append(rank.split(world, self.plan.colors()[rank.number]))
        elif step.kind == "compute":
            rank.compute(1e-4, step.stream)
        elif step.kind == "wait":
            rank.synchronize()
        elif (
            rank.number == 0 and self.plan.blocks and hasattr(rank.library, "ncclGroupSimulateEnd")
        ):
            with rank.group(world, is_simulated=True):
                rank.call(world)

    def play(self):
        rank, world = self.rank, self.communicators[0]
        rank.call(world)
        for step in self.plan.steps:
            fault = self.has_fault(step)
            if fault == "left":
                break
            if fault == "gpu-blocked":
                rank.compute(FOR_EVER, step.stream)
            elif fault in ("absent", "dead"):
                rank.synchronize()
                (stay_away if fault == "absent" else die)()
            self.take(step)
        else:
            rank.synchronize()
            rank.call(world)
        rank.synchronize()
        for graph in self.graphs:
            rank.gpu("GraphExecDestroy", graph)
        for communicator in reversed(self.communicators):
            rank.nccl("CommDestroy", communicator)


def main(health, seed, count=1):
    seed, count = int(seed), int(count)
    size = make_plan(seed, is_faulty=health == "faulty").size
    rank = start_ranks(size)
    if health == "faulty":
        return Player(rank, make_plan(seed, is_faulty=True)).play()
    for each in range(seed, seed + count):
        Player(rank, make_plan(each, size)).play()
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
