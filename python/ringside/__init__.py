"""Ringside from Python: mark what a program does, and read what was found.

with ringside.region("step", number=step):
    ...

for finding in ringside.Recording("ringside-1234").findings():
    print(finding.kind, finding.culprits, finding.summary)
"""

from ._installation import Error, prefix
from ._recording import Advice, Finding, Recording, Verdict
from ._regions import Region, annotate, counter, mark, pause, region, resume
from ._tracing import Tracing, trace, untraced

__all__ = [
    "Advice",
    "Error",
    "Finding",
    "Recording",
    "Region",
    "Tracing",
    "Verdict",
    "annotate",
    "counter",
    "mark",
    "pause",
    "prefix",
    "region",
    "resume",
    "trace",
    "untraced",
]
