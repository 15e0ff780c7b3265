"""Times contenders side by side."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import psutil

T = TypeVar("T")


@dataclass(frozen=True)
class Timing:
    """Wall time, and the CPU time of the process under test."""

    seconds: float
    cpu: float = 0.0


# Does the work once and checks its result.
Contender = Callable[[], Timing]


def timed(work: Callable[[], T], pid: int | None = None) -> tuple[T, Timing]:
    """Runs `work`, noting the CPU time that a process, by default this one, uses meanwhile."""
    process = psutil.Process(pid)
    cpu, start = _cpu(process), time.perf_counter()
    result = work()
    return result, Timing(time.perf_counter() - start, _cpu(process) - cpu)


def race(contenders: Iterable[Contender], repeats: int) -> list[Timing]:
    """Each contender's median. They take turns, so that a slow spell falls on all of them."""
    field = list(contenders)
    rounds = [[contender() for contender in field] for _ in range(repeats)]
    return [
        Timing(
            statistics.median(run.seconds for run in runs),
            statistics.median(run.cpu for run in runs),
        )
        for runs in zip(*rounds, strict=True)
    ]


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
