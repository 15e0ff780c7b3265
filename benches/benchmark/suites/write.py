"""Loading 5-bin records into an empty set, each time on a new server."""

from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from benchmark.bench import Bench, Server, Table, start_server
from benchmark.queries import Client, connect
from benchmark.results import Result, flat_memory
from benchmark.suites import lake
from benchmark.timing import Timing, expect, fastest, race, timed

# Gets ready to fill a table, and returns the work to time, which gives the rows written.
Loader = Callable[[Server, Client, Table], Callable[[], int]]


def run(bench: Bench) -> Iterator[Result]:
    with start_server() as server:
        table = server.load("narrow", bench.records // 2)
        with connect(server) as client:
            # In order of id, as the Rust client makes them, and not in the order of partitions.
            data = client.fetch("SELECT * FROM narrow ORDER BY id")
    setups = [(250, 4), (1000, 4), (1000, 8), (4000, 4)]
    field = [
        fastest(partial(rust_client, table, *setup) for setup in setups),
        lambda: load(table, partial(ingest, data))[0],
        lambda: load(table, partial(from_parquet, data))[0],
    ]
    rust, adbc, lakeside = (timing.seconds for timing in race(field, min(bench.repeats, 3)))
    yield Result("Ingest through ADBC", table.records, adbc, rust, "Rust client", faster=1.5)
    # "As fast", with a tenth allowed as noise.
    yield Result("INSERT from Parquet", table.records, lakeside, adbc, "ingest", at_most=1.1)
    larger = Table(table.name, table.shape, table.records * 10)
    peaks = [load(size, partial(ingest, data))[1] for size in (table, larger)]
    yield flat_memory("Ingest", larger.records, *peaks)


def rust_client(table: Table, batch: int, concurrency: int) -> Timing:
    options = ["--batch", batch, "--concurrency", concurrency, "--store-keys"]
    with start_server() as server:
        return server.tool("write", table.name, table.shape, table.records, *options)[1]


def load(table: Table, loader: Loader) -> tuple[Timing, float]:
    """Times a load through a new gateway, and gives its peak memory."""
    with start_server() as server, connect(server, *lake.options(server)) as client:
        client.update(table.create_statement)
        rows, timing = timed(loader(server, client, table), client.gateway.pid)
        peak = client.peak_megabytes()
        expect(rows, table.records, "rows written")
        client.check_stored(table)
    return timing, peak


def ingest(data: pa.Table, _: Server, client: Client, table: Table) -> Callable[[], int]:
    """Sends the data, over again under new ids until the table has its size."""
    starts = range(0, table.records, data.num_rows)
    copies = [data.set_column(0, "id", pc.add(data["id"], start)) for start in starts]
    return partial(client.ingest, table.name, pa.concat_tables(copies))


def from_parquet(data: pa.Table, server: Server, client: Client, table: Table) -> Callable[[], int]:
    folder = server.folder / "source"
    folder.mkdir()
    parquet.write_table(data, folder / "data.parquet")
    columns = ", ".join(f"{name} {kind}" for name, kind in table.columns.items())
    client.update(f"CREATE TABLE source ({columns}) {lake.properties(folder)}")
    return partial(client.update, f"INSERT INTO {table.name} SELECT * FROM source")
