"""The gateway's peak memory while it streams a scan or an export, at two sizes."""

from collections.abc import Callable, Iterator

import pyarrow.compute as pc

from benchmark.bench import Bench, Server, Table, start_server
from benchmark.queries import Client, against_drain, connect
from benchmark.results import Result, flat_memory
from benchmark.suites import lake


def run(bench: Bench) -> Iterator[Result]:
    scans, exports = [], []
    for records in bench.records, bench.records * 10:
        with start_server() as server:
            table = server.load("narrow", records)
            scans.append(peak(server, table, stream))
            exports.append(peak(server, table, lake.export))
            if records > bench.records:
                with connect(server) as client:
                    scan = {"5 bins": client.select_all(table)}
                    fewer = Bench(records, min(bench.repeats, 3))
                    yield from against_drain(fewer, server, table, scan, 1.3)
    yield Result("Scan, peak memory", table.records, scans[1], unit="MB", at_most=256)
    yield flat_memory("Scan", table.records, *scans)
    yield flat_memory("Export", table.records, *exports)


def peak(server: Server, table: Table, work: Callable[[Server, Client, Table], object]) -> float:
    """The peak of a new gateway that does nothing else."""
    with connect(server, *lake.options(server)) as client:
        work(server, client, table)
        return client.peak_megabytes()


def stream(_: Server, client: Client, table: Table) -> None:
    with client.connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM {table.name}")
        parts = [(len(batch), pc.sum(batch["id"]).as_py()) for batch in cursor.fetch_record_batch()]
    table.check(sum(rows for rows, _ in parts), sum(ids or 0 for _, ids in parts))
