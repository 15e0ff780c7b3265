"""Times contenders side by side."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass, replace

import psutil

MAX_WARM_UP_ROUNDS = 15
STEADY_ROUNDS = 3
STEADY_GAIN = 0.05
QUICK_RUNS = 20


@dataclass(frozen=True)
class Timing:
    """Wall time, and the CPU times of the process under test, of this one and of the server."""

    seconds: float
    cpu: float = 0.0
    client_cpu: float = 0.0
    server_cpu: float = 0.0


# Does the work once and checks its result.
Contender = Callable[[], Timing]


def timed[T](work: Callable[[], T], pid: int | None = None) -> tuple[T, Timing]:
    """Runs `work`, noting the CPU time that a process, by default this one, uses meanwhile."""
    process = psutil.Process(pid)
    cpu, own, start = _cpu(process), time.process_time(), time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    return result, Timing(seconds, _cpu(process) - cpu, time.process_time() - own)


def with_server_cpu(contender: Contender, nodes: list[psutil.Process]) -> Contender:
    """Also notes the CPU time of the nodes."""

    def run() -> Timing:
        before = sum(map(_cpu, nodes))
        return replace(contender(), server_cpu=sum(map(_cpu, nodes)) - before)

    return run


def race(contenders: Iterable[Contender], repeats: int) -> list[Timing]:
    """Each contender's median. They take turns, so that a slow spell falls on all of them."""
    field = list(contenders)
    rounds = [[contender() for contender in field] for _ in range(repeats)]
    return [
        Timing(*map(statistics.median, zip(*map(astuple, runs), strict=True)))
        for runs in zip(*rounds, strict=True)
    ]


def median_of(contender: Contender) -> Contender:
    """For work of milliseconds: one turn is the median of several runs."""
    return lambda: race([contender], QUICK_RUNS)[0]


def warm_up(contenders: Iterable[Contender]) -> None:
    """Runs them all equally often, until none has got notably faster for a few rounds."""

    def is_steady(times: list[float]) -> bool:
        earlier, latest = times[:-STEADY_ROUNDS], times[-STEADY_ROUNDS:]
        return bool(earlier) and min(latest) > min(earlier) * (1 - STEADY_GAIN)

    histories: list[tuple[Contender, list[float]]] = [(contender, []) for contender in contenders]
    for _ in range(MAX_WARM_UP_ROUNDS):
        for contender, times in histories:
            times.append(contender().seconds)
        if all(is_steady(times) for _, times in histories):
            return


def fastest(setups: Iterable[Contender]) -> Contender:
    """The set-up that wins one trial."""
    return min(setups, key=lambda setup: setup().seconds)


def expect(found: object, wanted: object, what: str) -> None:
    """Stops the benchmark: the time of a wrong answer means nothing."""
    if found != wanted:
        raise AssertionError(f"{what}: expected {wanted}, got {found}")


def _cpu(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system
