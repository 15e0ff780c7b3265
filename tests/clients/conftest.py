"""One cluster with the test data, and the gateways in front of it."""

import itertools
import json
import subprocess
from dataclasses import dataclass

import dataset
import pytest

from harness import certificates, paths, servers

_table_numbers = itertools.count()


@dataclass(frozen=True)
class Secured:
    """A gateway that needs TLS and a login."""

    gateway: servers.Gateway
    identity: certificates.Identity
    user: str = "ada"
    password: str = "correct horse!"


def pytest_report_header():
    return f"cluster: {'Aerospike server' if servers.has_real_server() else 'simulator'}"


@pytest.fixture(scope="session")
def cluster():
    with servers.start_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def official(cluster):
    with cluster.client() as client:
        dataset.load(client)
        yield client


@pytest.fixture(scope="session")
def source(cluster, official, tmp_path_factory):
    """The options that put a gateway in front of the data."""
    folder = tmp_path_factory.mktemp("definitions")
    (folder / "tables.json").write_text(json.dumps(dataset.definitions()))
    listing = ["--property", "aerospike.list-undeclared-sets=true"]
    return ["--hosts", cluster.seed, "--table-desc-dir", folder, *listing]


@pytest.fixture(scope="session")
def gateway(source):
    with servers.start_gateway(*source, "--allow-writes") as gateway:
        yield gateway


@pytest.fixture(scope="session")
def secured(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("security")
    identity, users = certificates.self_signed(folder), ["--password-file", folder / "passwords"]
    add_user = [paths.binaries() / "aeroflight", "user", "add", Secured.user, *users]
    subprocess.run(add_user, input=Secured.password, text=True, check=True)
    with servers.start_gateway(*source, *identity.serve_options, *users) as gateway:
        yield Secured(gateway, identity)


@pytest.fixture
def connection(gateway):
    with gateway.connect() as connection:
        yield connection


@pytest.fixture
def cursor(connection):
    with connection.cursor() as cursor:
        yield cursor


@pytest.fixture
def rows(connection):
    """Runs a statement through ADBC and gives its rows."""

    def run(sql, *parameters):
        with connection.cursor() as cursor:
            cursor.execute(sql, parameters or None)
            return cursor.fetchall()

    return run


@pytest.fixture
def table(rows):
    """An unused table name in the schema `test`, dropped afterwards."""
    name = f"scratch{next(_table_numbers)}"
    yield name
    rows(f"DROP TABLE IF EXISTS test.{name}")


@pytest.fixture
def counters(table, rows):
    """A table, in a set of the same name, whose `n` is 0 for the ids 1 to 3."""
    rows(f"CREATE TABLE test.{table} (id bigint PRIMARY KEY, n bigint) WITH (set = '{table}')")
    rows(f"INSERT INTO test.{table} VALUES (1, 0), (2, 0), (3, 0)")
    return table


@pytest.fixture
def stored(official):
    """Reads a set of `counters` with the official client: each key's `n`, and its generation."""

    def read(set_name):
        records = official.query("test", set_name).results()
        return {key[2]: (bins.get("n"), meta["gen"]) for key, meta, bins in records}

    return read
