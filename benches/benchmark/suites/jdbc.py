"""The Flight SQL JDBC driver through the gateway, beside aerospike-jdbc straight to the server."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from benchmark.bench import Bench, Table, start_server
from benchmark.queries import connect
from benchmark.results import Result
from benchmark.timing import Timing, expect, race
from harness import java, paths
from harness.servers import NAMESPACE

RIVAL = "com.aerospike:aerospike-jdbc:2.1.5"
RIVAL_CLASS = "com.aerospike.jdbc.AerospikeDriver"
FLIGHT_CLASS = "org.apache.arrow.driver.jdbc.ArrowFlightJdbcDriver"
TIMER = paths.CHECKOUT / "benches" / "java" / "JdbcTimer.java"


@dataclass
class Timer:
    """A JVM that stays warm between runs."""

    commands: IO[str]
    reports: IO[str]
    inserted: int = 0

    def ask(self, command: str) -> tuple[Timing, int, int]:
        print(command, file=self.commands, flush=True)
        seconds, rows, id_sum = self.reports.readline().split()
        return Timing(float(seconds)), int(rows), int(id_sum)

    def scan(self, table: Table) -> Timing:
        timing, rows, id_sum = self.ask(f"scan {table.name}")
        table.check(rows, id_sum)
        return timing

    def insert(self, name: str, rows: int) -> Timing:
        timing, counted, _ = self.ask(f"insert {name} {self.inserted} {rows}")
        expect(counted, rows, f"rows inserted into {name}")
        self.inserted += rows
        return timing


@contextmanager
def start_timer(jars: list[Path], driver: str, url: str) -> Iterator[Timer]:
    command = [*java.command(jars), str(TIMER), driver, url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as jvm:
        assert jvm.stdin is not None
        assert jvm.stdout is not None
        yield Timer(jvm.stdin, jvm.stdout)


def rival_jars() -> list[Path]:
    """AEROSPIKE_JDBC_JAR names a bundled jar of another release to compare with."""
    jar = os.environ.get("AEROSPIKE_JDBC_JAR")
    return [Path(jar)] if jar else java.jars(RIVAL, self_contained=False)


def run(bench: Bench) -> Iterator[Result]:
    jars = java.jars(f"{java.FLIGHT_DRIVER}:{java.FLIGHT_DRIVER_VERSION}")
    with start_server() as server:
        table = server.load("narrow", bench.records)
        direct = f"jdbc:aerospike:{server.cluster.seed}/{NAMESPACE}"
        direct += "?refuseScan=false&recordSetTimeoutMs=600000&totalTimeout=0&sendKey=true"
        with connect(server, "--allow-writes") as client:
            flight = f"jdbc:arrow-flight-sql://127.0.0.1:{client.gateway.port}"
            flight += f"?useEncryption=false&schema={NAMESPACE}"
            with (
                start_timer(jars, FLIGHT_CLASS, flight) as ours,
                start_timer(rival_jars(), RIVAL_CLASS, direct) as theirs,
            ):
                scans = [partial(timer.scan, table) for timer in (ours, theirs)]
                race(scans, 1)
                ours_s, theirs_s, drain = race([*scans, server.drain(table)], bench.repeats)
                result = partial(Result, "5 bins, JDBC", table.records, ours_s.seconds)
                yield result(theirs_s.seconds, "aerospike-jdbc", faster=3)
                yield result(drain.seconds)

                rows = max(table.records // 10_000, 1) * 1000
                client.update(Table("ours", "narrow", 0).create_statement)
                inserts = [
                    partial(ours.insert, "ours", rows),
                    partial(theirs.insert, "theirs", rows),
                ]
                race(inserts, 1)
                mine, rival = (timing.seconds for timing in race(inserts, bench.repeats))
                client.check_stored(Table("ours", "narrow", ours.inserted))
                client.check_stored(Table("theirs", "narrow", theirs.inserted))
                yield Result("JDBC batches of 1,000", rows, mine, rival, "aerospike-jdbc", faster=2)
