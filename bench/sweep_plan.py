"""What the sweep times. A series is an operand of sinew-perf without its sizes, such as scan/persistent."""
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from peers import Layout

MIB = 1 << 20
Plan = dict[str, list[int]]  # the sizes of each series

NEAREST_IN_MPI = {"sendv": "send", "active": "send", "put_notify": "send", "stream": "send", "stream_put": "send",
                  "flow_packets": "send", "put_granted": "put", "get_granted": "get", "exchange_sparse": "exchange",
                  "reply": "alltoallv", "flow_circuit": "bcast/one-root"}
NOT_IN_MPI = {"recv_alloc", "put_strided", "get_strided", "putv", "getv", "alltoallv_strided", "reply_summed"}
ROOTED = {"bcast", "gather", "gatherv", "scatter", "scatterv", "reduce"}
ONE_SIDED = {"put", "get", "add", "fetch_add", "swap", "compare_swap"}
WORKLOAD_OF = {"alltoallv": "/uniform", "exchange": "/uniform", "exchange_sparse": "/sparse", "reply": "/uniform",
               "reply_summed": "/uniform"}
FURTHER_SERIES = ["alltoallv/sparse", "alltoallv/power-law", "alltoallv/hot-spot", "exchange/sparse", "send/sinew",
                  "put/sinew", "get/sinew", "alltoallv/uniform/sinew", "allreduce/sinew"]

# Patterns of series.
VARIANTS = "nonblocking|persistent|streamed|one-root|sinew|power-law|hot-spot"
FOR_MANY_RANKS = "^(?!sendv|recv_alloc|active|put_|get_|putv|getv|swap|compare_swap|stream_put|.*/sinew)"
MAIN = "^(send|put|get|stream|alltoallv/uniform|exchange/uniform|bcast|allgather|gather|allreduce|reduce_scatter|scan)$"


@dataclass(frozen=True)
class Job:
    layout: Layout
    peers: str
    largest: int  # bytes of a buffer
    only: str = ""
    forms: tuple[str, ...] = ("nonblocking", "persistent", "streamed")
    strides: tuple[int, int] = (2, 4)  # along the ladder of sizes: of Sinew's plain calls, and of all else
    sizes: tuple[int, ...] = ()  # in place of the ladder
    parts: int = 1  # the runners take turns on each, since virtual cores move apart and together
    has_tenfold: bool = False  # Sinew runs on ten times the ranks too


JOBS = {
    "shm-2": Job(Layout((2,)), "openmpi4,tuned,ucx,intel,mpich,mvapich", 4 * MIB, strides=(1, 4), parts=6),
    "shm-3": Job(Layout((3,)), "tuned,ucc,intel", 2 * MIB, FOR_MANY_RANKS, strides=(3, 6)),
    "shm-7": Job(Layout((7,)), "openmpi5,tuned,ucc,intel", 2 * MIB, FOR_MANY_RANKS),
    "shm-24": Job(Layout((24,)), "tuned,ucc,intel", MIB, FOR_MANY_RANKS, ("persistent",), (3, 6)),
    "large-2": Job(Layout((2,)), "tuned,intel", 64 * MIB, MAIN, sizes=(6710887, 64 * MIB)),
    "threads-2": Job(Layout((2,), threads=2), "openmpi5,intel", MIB, "threaded", ("threaded",), (4, 4)),
    "tenfold-7": Job(Layout((7,)), "", MIB, FOR_MANY_RANKS + "(?!.*one-root)", (), sizes=(25, 2501), has_tenfold=True),
    "tcp-2": Job(Layout((2,), "tcp"), "openmpi5,ucx,intel", 2 * MIB),
    "large-tcp": Job(Layout((2,), "tcp"), "openmpi5,intel", 64 * MIB, MAIN, sizes=(6710887, 64 * MIB)),
    "threads-tcp": Job(Layout((2,), "tcp", threads=2), "openmpi5,intel", MIB, "threaded", ("threaded",), (4, 4)),
    "hosts-7": Job(Layout((1, 2, 4)), "openmpi5,intel", MIB, FOR_MANY_RANKS, strides=(3, 6)),
    "hosts-24": Job(Layout((3, 8, 13)), "openmpi5,intel", MIB, MAIN, strides=(6, 6)),
}


class Operation(NamedTuple):
    """A row of sinew-perf --list."""
    size_of: str
    forms: list[str]

    @property
    def is_collective(self) -> bool:
        return "nonblocking" in self.forms


def name_of(series: str) -> str:
    return series.split("/")[0]


def in_mpi(series: str) -> str:
    """The series that a peer runs in its place, or "" for none."""
    name, *words = series.split("/")
    if name in NOT_IN_MPI or "sinew" in words:
        return ""
    kept = [word for word in words if word not in ("persistent", "streamed")]
    if kept != words and name in ROOTED:  # those two forms cannot move their root
        kept.append("one-root")
    return "/".join([NEAREST_IN_MPI.get(name, name), *kept])


@dataclass(frozen=True)
class Planner:
    job: Job
    operations: dict[str, Operation]
    seed: int
    peers: list[str]
    has_bridge: bool

    def all_series(self) -> Iterator[str]:
        for name, operation in self.operations.items():
            plain = name + WORKLOAD_OF.get(name, "")
            yield plain
            if name in ROOTED:
                yield f"{plain}/one-root"
            yield from (f"{plain}/{form}" for form in self.job.forms if form in operation.forms)
        yield from FURTHER_SERIES

    def sizes(self, series: str, stride: int) -> list[int]:
        size_of = self.operations[name_of(series)].size_of
        largest = self.job.largest // (self.job.layout.ranks if size_of == "block" else 1)
        if size_of == "fixed":
            return [8]
        if self.job.sizes:
            return [min(size, size * largest // max(self.job.sizes)) for size in self.job.sizes]
        draw = random.Random(self.seed)
        ladder = [int(2 ** ((step + draw.uniform(0, 0.6)) / 2)) | 1 for step in range(6, 64)]  # two to a doubling
        rungs = [size for size in ladder if size * (4 if "hot-spot" in series else 1) <= largest]
        return sorted(rungs[::-stride])

    def plans(self, chosen: list[str]) -> dict[str, Plan]:
        """By runner."""
        fine, coarse = self.job.strides
        plans = {"sinew": {s: self.sizes(s, coarse if re.search(VARIANTS, s) else fine) for s in chosen}}
        theirs: Plan = {}
        for series in filter(in_mpi, chosen):
            theirs[in_mpi(series)] = sorted({*theirs.get(in_mpi(series), []), *self.sizes(series, coarse)})
        for peer in self.peers:  # the settings of "tuned" leave it without windows
            plans[peer] = {s: sizes for s, sizes in theirs.items() if peer != "tuned" or s not in ONE_SIDED}
        if self.peers and self.has_bridge:
            plans["bridge"] = {s: sizes for s, sizes in theirs.items()
                               if self.operations[name_of(s)].is_collective and "nonblocking" not in s}
        return plans

    def parts(self, only: str) -> Iterator[dict[str, Plan]]:
        """A series is in the same part as the one that it is compared with."""
        families: dict[str, list[str]] = {}
        for series in self.all_series():
            if re.search(self.job.only, series) and re.search(only, series):
                families.setdefault(name_of(in_mpi(series) or series), []).append(series)
        for part in range(self.job.parts):
            yield self.plans([series for family in list(families.values())[part::self.job.parts] for series in family])
