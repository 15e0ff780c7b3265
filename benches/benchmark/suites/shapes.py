"""`SELECT *` through ADBC of other shapes, sizes and clusters."""

from collections.abc import Iterator

from benchmark.bench import Bench, start_server
from benchmark.queries import against_drain, connect
from benchmark.results import Result


def run(bench: Bench) -> Iterator[Result]:
    size = bench.records
    cases: list[tuple[str, str, int, list[str], float | None]] = [
        ("5 bins", "narrow", size // 1000, [], None),
        ("5 bins", "narrow", size // 10, [], None),
        ("Sparse bins", "sparse", size, [], 1.5),
        ("100 KB blobs", "blobs", size // 200, [], None),
        ("200 bins", "bins200", size // 10, [], 1.3),
        ("2 KB of non-ASCII text", "text", size // 5, [], 1.3),
        ("Maps of 1,000 entries", "maps", size // 100, [], 1.5),
        ("5 bins, file-backed", "narrow", size, ["--file-backed"], 1.3),
        ("5 bins, three nodes", "narrow", size, ["--nodes", "3", "--memory", "1GiB"], 1.3),
    ]
    for case, shape, records, options, target in cases:
        with start_server(*options) as server:
            table = server.load(shape, records)
            with connect(server) as client:
                scan = {case: client.select_all(table)}
                yield from against_drain(bench, server, table, scan, target)
