"""One cluster, two gateway replicas, and a Trino of two nodes, shared by all the tests."""

import itertools
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from harness import servers
from harness.servers import NAMESPACE
from harness.trino import Trino, build_plugin, start_trino

_numbers = itertools.count()


@dataclass(frozen=True)
class Stack:
    cluster: servers.Cluster
    replicas: list[servers.Gateway]
    trino: Trino

    def add_catalog(self, **properties: object) -> Trino:
        """A session in a new catalog. `a_b` stands for `aeroflight.a-b`, and `a__b` for `a.b`."""
        name = f"catalog{next(_numbers)}"
        listed = ", ".join(
            f"\"aeroflight.{key.replace('__', '.').replace('_', '-')}\" = '{value}'"
            for key, value in properties.items()
        )
        self.trino.rows(f"CREATE CATALOG {name} USING aeroflight WITH ({listed})")
        return self.trino.using(name, NAMESPACE)

    def metric(self, name: str) -> float:
        return sum(replica.metric(name) for replica in self.replicas)


@pytest.fixture(scope="session")
def cluster():
    with servers.start_cluster() as started:
        yield started


@pytest.fixture(scope="session")
def start_replica(cluster):
    shared = ["--hosts", cluster.seed, "--allow-writes", "--secret", "shared by the replicas"]
    return lambda *options: servers.start_gateway(*shared, *options)


@pytest.fixture(scope="session")
def plugin():
    build_plugin()


@pytest.fixture(scope="session")
def stack(cluster, start_replica, plugin):
    with ExitStack() as running:
        replicas = [running.enter_context(start_replica()) for _ in range(2)]
        catalogs = {
            "aerospike": {
                "connector.name": "aeroflight",
                "aeroflight.url": ",".join(replica.url for replica in replicas),
                # The tpch catalog's first query can outlast the default on a busy machine.
                "aeroflight.dynamic-filtering.wait-timeout": "10m",
            },
            "tpch": {
                "connector.name": "tpch",
                "tpch.column-naming": "STANDARD",
                "tpch.double-type-mapping": "DECIMAL",
            },
        }
        settings = {"catalog.management": "dynamic", "task.concurrency": 2}
        trino = running.enter_context(start_trino(catalogs, workers=1, settings=settings))
        yield Stack(cluster, replicas, trino.using("aerospike", NAMESPACE))


@pytest.fixture(scope="session")
def trino(stack):
    return stack.trino


@pytest.fixture(scope="session")
def put(cluster):
    """Writes records as applications do: by the official client, with no stored key."""

    def put(set_name, records):
        with cluster.client() as client:
            for key, bins in records.items():
                client.put((NAMESPACE, set_name, key), bins)

    return put


@pytest.fixture(scope="session")
def numbers(trino):
    """A table of 20,000 rows, with an index on `tens`."""
    trino.rows("""
        CREATE TABLE numbers WITH (primary_key = 'id') AS
        SELECT id, id * 10 AS tens, lpad(CAST(id AS varchar), 1000, '.') AS text
        FROM (SELECT a * 200 + b AS id
              FROM UNNEST(sequence(0, 99)) x(a), UNNEST(sequence(0, 199)) y(b))
    """)
    trino.rows("CALL system.execute('CREATE INDEX numbers_tens ON test.numbers (tens)')")
    return 20_000
