"""Contenders that go through the gateway with ADBC."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from adbc_driver_flightsql import dbapi

from benchmark.bench import Bench, Server, Table
from benchmark.results import Result
from benchmark.timing import Contender, Timing, expect, race, timed, with_server_cpu
from harness.servers import NAMESPACE, Argument, Gateway


@dataclass(frozen=True)
class Client:
    """An ADBC connection to a gateway."""

    gateway: Gateway
    connection: dbapi.Connection

    def fetch(self, sql: str) -> pa.Table:
        with self.connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetch_arrow_table()

    def update(self, sql: str) -> int:
        with self.connection.cursor() as cursor:
            return cursor.execute(sql).rowcount

    def ingest(self, table: str, data: pa.Table | pa.RecordBatchReader) -> int:
        if isinstance(data, pa.Table):
            # The driver sends each batch as one message, and refuses one above 16 MiB.
            data = data.to_reader(max_chunksize=32_768)
        with self.connection.cursor() as cursor:
            return cursor.adbc_ingest(table, data, mode="append")

    def query(self, sql: str, check: Callable[[pa.Table], None]) -> Contender:
        """Runs a statement, from preparing it to closing it with its whole result held."""

        def run() -> Timing:
            result, timing = timed(lambda: self.fetch(sql), self.gateway.pid)
            check(result)
            return timing

        return run

    def select_all(self, table: Table, name: str | None = None) -> Contender:
        sql = f"SELECT * FROM {name or table.name}"
        return self.query(sql, lambda result: check_all(table, result))

    def rows(self, sql: str, count: int) -> Contender:
        return self.query(sql, lambda result: expect(result.num_rows, count, sql[:80]))

    def answer(self, sql: str, wanted: Iterable[tuple[object, ...]]) -> Contender:
        """A statement whose rows are known."""
        rows = list(wanted)
        return self.query(sql, lambda result: expect(tuples(result), rows, sql[:80]))

    def check_stored(self, table: Table) -> None:
        table.check(*tuples(self.fetch(f"SELECT count(*), sum(id) FROM {table.name}"))[0])

    def peak_megabytes(self) -> float:
        """The most memory that the gateway has held since it started."""
        status = Path(f"/proc/{self.gateway.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+) kB", status)[0]) * 1024 / 1e6


@contextmanager
def connect(server: Server, *options: Argument) -> Iterator[Client]:
    """Starts a gateway with these options, and connects to it."""
    with server.gateway(*options) as gateway, gateway.connect(schema=NAMESPACE) as connection:
        yield Client(gateway, connection)


def tuples(result: pa.Table) -> list[tuple[int, ...]]:
    return list(zip(*(column.to_pylist() for column in result.columns), strict=True))


def check_all(table: Table, result: pa.Table) -> None:
    table.check(result.num_rows, pc.sum(result["id"]).as_py())


def against_drain(
    bench: Bench, server: Server, table: Table, cases: dict[str, Contender], at_most: float | None
) -> list[Result]:
    """Races each case against the drain of one table."""
    field = [with_server_cpu(case, server.cluster.processes) for case in cases.values()]
    drain, *timings = race([server.drain(table), *field], bench.repeats)
    result = partial(Result, records=table.records, theirs=drain.seconds, at_most=at_most)
    return [
        result(case, ours=timing.seconds, cpu=[timing.server_cpu, timing.cpu, timing.client_cpu])
        for case, timing in zip(cases, timings, strict=True)
    ]
