"""`SELECT *` of scalar bins into a pyarrow table through ADBC, beside the official clients."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from benchmark.bench import Bench, Server, Table, start_server
from benchmark.queries import check_all, connect
from benchmark.results import Result
from benchmark.timing import Contender, Timing, fastest, race, timed
from harness.servers import NAMESPACE


def run(bench: Bench) -> Iterator[Result]:
    for shape, case in [("narrow", "5 bins"), ("wide", "16 bins")]:
        with start_server() as server:
            table = server.load(shape, bench.records)
            with connect(server) as client:
                field = [server.drain(table), client.select_all(table), rust_client(server, table)]
                drain, ours, rust = race(field, bench.repeats)
            python = python_client(server, table)
        result = partial(Result, case, table.records)
        yield result(ours.seconds, drain.seconds, at_most=1.3)
        yield result(ours.seconds, rust.seconds, "Rust client", faster=2)
        yield result(ours.seconds, python.seconds, "Python client", faster=4)
        ours_ns, rust_ns = (timing.cpu * 1e9 / table.records for timing in (ours, rust))
        case += ", CPU per record"
        yield Result(case, table.records, ours_ns, rust_ns, "Rust client", "ns", faster=5)


def rust_client(server: Server, table: Table) -> Contender:
    """The official Rust client scanning into Arrow, in the best of four set-ups."""

    def scan(*options: object) -> Timing:
        report, timing = server.tool("scan", table.name, table.shape, *options)
        table.check(report["rows"], report["id_sum"])
        return timing

    return fastest(
        partial(scan, "--ranges", ranges, *delivery)
        for ranges in (2, 4)
        for delivery in ([], ["--callback"])
    )


def python_client(server: Server, table: Table) -> Timing:
    """The official Python client scanning into a pyarrow table. It is slow, so it runs once."""

    def scan(client: Any) -> pa.Table:
        rows: list[dict[str, object]] = []
        client.query(NAMESPACE, table.name).foreach(lambda record: rows.append(record[2]))
        return pa.Table.from_struct_array(pa.array(rows))

    with server.cluster.client() as client:
        result, timing = timed(partial(scan, client))
    check_all(table, result)
    return timing
