"""A real server holding benchmark data, and the yardsticks that read and write it."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import aerospike

from benchmark.timing import Contender, Timing, expect, fastest, timed
from harness import paths, servers
from harness.servers import NAMESPACE

PROFILE = "release"
# No record is shorter on the wire: its header, digest and namespace.
SMALLEST_RECORD_BYTES = 56


@dataclass(frozen=True)
class Bench:
    """The size of a run."""

    records: int
    repeats: int


@dataclass(frozen=True)
class Table:
    """A set of one of the loader's shapes. Its ids run from 0."""

    name: str
    shape: str
    records: int

    @property
    def columns(self) -> dict[str, str]:
        return dict(tool("columns", self.shape)[0]["columns"])

    @property
    def create_statement(self) -> str:
        columns = ", ".join(f"{name} {kind}" for name, kind in self.columns.items())
        return f"CREATE TABLE {self.name} ({columns}, PRIMARY KEY (id))"

    def check(self, rows: int, id_sum: int) -> None:
        wanted = self.records, sum(range(self.records))
        expect((rows, id_sum), wanted, f"rows and sum of ids of {self.name}")


def tool(*arguments: object) -> tuple[dict[str, Any], Timing]:
    """Runs a command of the Rust program, which times its own work."""
    command = [str(paths.binaries(PROFILE) / "aeroflight-bench"), *map(str, arguments)]
    output, timing = timed(partial(subprocess.check_output, command))
    report = json.loads(output)
    return report, Timing(report.get("seconds", timing.seconds), timing.cpu)


@dataclass(frozen=True)
class Server:
    """A cluster, and a scratch folder that also holds its table definitions."""

    cluster: servers.Cluster
    folder: Path

    def tool(self, *arguments: object) -> tuple[dict[str, Any], Timing]:
        return tool("--hosts", self.cluster.seed, *arguments)

    def info(self, command: str) -> list[str]:
        with self.cluster.client() as client:
            return [answer for _, answer in client.info_all(command).values()]

    def stop_expiry(self) -> None:
        """Restores the server's default. The test bed's sweep walks every record every 10 seconds,
        and would fall on the contenders by chance."""
        answers = self.info(f"set-config:context=namespace;id={NAMESPACE};nsup-period=0")
        expect({answer.strip() for answer in answers}, {"ok"}, "stopping expiry")

    def enable_set_index(self, name: str) -> None:
        """Spares a scan of this set from walking every other set of the namespace."""
        self.info(f"set-config:context=namespace;id={NAMESPACE};set={name};enable-index=true")

    def create_integer_index(self, name: str, bin_name: str) -> None:
        """Returns once it is built."""
        index, patient = f"{name}_{bin_name}", {"timeout": 120_000}
        with self.cluster.client() as client:
            client.index_single_value_create(
                NAMESPACE, name, bin_name, aerospike.INDEX_INTEGER, index, patient
            )

    def load(self, shape: str, records: int, name: str | None = None) -> Table:
        """Writes a set, without stored keys as applications mostly do, and defines its table."""
        table = Table(name or shape, shape, max(records, 1))
        batch = 1000 if shape in {"narrow", "wide", "sparse", "nested"} else 50
        self.tool("write", table.name, shape, table.records, "--batch", batch)
        self.define(table.name, table.name, table.columns)
        return table

    def define(self, name: str, set_name: str, columns: dict[str, str]) -> None:
        definition = {
            "schemaName": NAMESPACE,
            "tableName": name,
            "set": set_name,
            "primaryKey": "id",
            "columns": [{"name": column, "type": kind} for column, kind in columns.items()],
        }
        (self.folder / f"{name}.json").write_text(json.dumps(definition))

    @contextmanager
    def gateway(self, *options: servers.Argument) -> Iterator[servers.Gateway]:
        source = ["--hosts", self.cluster.seed, "--table-desc-dir", str(self.folder)]
        with servers.start_gateway(*source, *options, profile=PROFILE) as gateway:
            yield gateway

    def drain(self, table: Table) -> Contender:
        """Receives a set and throws the bytes away, at the best of a few range counts."""

        def drain(ranges: int) -> Timing:
            report, timing = self.tool("drain", table.name, "--ranges", ranges)
            whole = report["bytes"] >= SMALLEST_RECORD_BYTES * table.records
            expect(whole, True, f"the drain of {table.name} is whole")
            return timing

        return fastest(partial(drain, ranges) for ranges in (1, 2, 4))


@contextmanager
def start_server(*options: str) -> Iterator[Server]:
    """An empty cluster: a scan walks its whole namespace, so data sets do not share one."""
    memory = [] if "--memory" in options else ["--memory", "8GiB"]
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.start_cluster(*memory, *options, profile=PROFILE) as cluster,
    ):
        server = Server(cluster, Path(folder))
        server.stop_expiry()
        yield server
