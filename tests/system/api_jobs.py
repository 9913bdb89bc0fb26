"""Starts jobs that call NCCL's API."""

import textwrap

NO_PLUGIN = 0


def launch(bench, source, version=5, ranks=4, rocm=None):
    """Starts each rank as a launcher would. `source` is from line 4 of its file."""
    api = f"Rccl({rocm!r})" if rocm else f"Api({version})"
    imports = "from fake_api import *; from fake_rccl import Rccl"
    prelude = f"{imports}\napi, rank = {api}, int(os.environ['RANK'])\n"
    job = bench.script(prelude + textwrap.dedent(source).lstrip("\n"))
    starts = "".join(f'RANK={rank} WORLD_SIZE={ranks} "$@" & ' for rank in range(ranks))
    return ["sh", "-c", starts + "wait", "sh", *job]
