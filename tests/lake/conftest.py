"""One cluster, one S3 server and one folder, and a gateway that may use all three."""

import itertools
import os
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.dataset
import pytest
from pyarrow import fs

from harness import s3, servers

_numbers = itertools.count()


@dataclass(frozen=True)
class Place:
    """An unused table name, and an empty location for its files."""

    table: str
    url: str
    files: Any
    root: str
    scratch: Path

    def properties(self, more=""):
        return f"WITH (external_location = '{self.url}'{', ' if more else ''}{more})"

    def put(self, path, content):
        if isinstance(self.files, fs.LocalFileSystem):
            Path(self.root, path).parent.mkdir(parents=True, exist_ok=True)
        with self.files.open_output_stream(f"{self.root}/{path}", compression=None) as file:
            file.write(content.encode() if isinstance(content, str) else content)

    def paths(self):
        """Every file, hidden ones too."""
        found = self.files.get_file_info(
            fs.FileSelector(self.root, recursive=True, allow_not_found=True)
        )
        return sorted(file.path[len(self.root) + 1 :] for file in found if file.is_file)

    def with_pyarrow(self, file_format="parquet", **options):
        dataset = pyarrow.dataset.dataset(
            self.root, filesystem=self.files, format=file_format, **options
        )
        return dataset.to_table()

    def with_duckdb(self, sql):
        """Runs a query in which {} is the folder."""
        # DuckDB would have to download its S3 support, so it reads a copy.
        copy = self.scratch / f"copy{next(_numbers)}"
        for path in self.paths():
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            with self.files.open_input_file(f"{self.root}/{path}") as file:
                (copy / path).write_bytes(file.read())
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            return database.sql(sql.format(copy)).fetchall()


def pytest_report_header():
    return f"cluster: {'Aerospike server' if servers.has_real_server() else 'simulator'}"


@pytest.fixture(scope="session")
def cluster():
    with servers.start_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def s3_server():
    with s3.start_s3() as server:
        yield server


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lake")


@pytest.fixture(scope="session")
def start_gateway(cluster, s3_server, folder):
    """Starts a gateway whose only AWS variables are the test server's, with any overrides."""
    allowed = [f"s3://{s3.BUCKET}/data", "s3://missing-bucket", f"file://{folder}"]

    @contextmanager
    def start(*options, locations=allowed, writes=True, **variables):
        flags = [f"--external-location={location}" for location in locations]
        flags += ["--allow-writes"] if writes else []
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                patch.delenv(name)
            for name, value in (s3_server.variables | variables).items():
                patch.setenv(name, value)
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            with servers.start_gateway("--hosts", cluster.seed, *flags, *options) as gateway:
                yield gateway

    return start


@pytest.fixture(scope="session")
def gateway(start_gateway):
    with start_gateway() as gateway:
        yield gateway


@pytest.fixture(scope="session")
def run():
    """Runs a statement on a gateway, through ADBC, and gives its rows or their count."""

    def run(gateway, sql):
        with gateway.connect(schema="test") as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else cursor.rowcount

    return run


@pytest.fixture(scope="session")
def rows(run, gateway):
    return lambda sql: run(gateway, sql)


@pytest.fixture
def cursor(gateway):
    with gateway.connect(schema="test") as connection, connection.cursor() as cursor:
        yield cursor


@pytest.fixture(scope="session")
def users(cluster):
    """The set `users`, written by the official client: ids 0 to 999, in four countries."""
    with cluster.client() as client:
        for number in range(1000):
            country = ["DE", "FR", "a/b=c", "日本"][number % 4]
            bins = {"id": number, "name": f"user {number}", "country": country}
            client.put(("test", "users", number), bins | {"tags": [number, {"x": 1.5}]})
    return "users"


@pytest.fixture
def bucket(s3_server, tmp_path):
    name = f"table{next(_numbers)}"
    root = f"{s3.BUCKET}/data/{name}"
    return Place(name, f"s3a://{root}", s3_server.files, root, tmp_path)


@pytest.fixture
def disk(folder, tmp_path):
    name = f"table{next(_numbers)}"
    return Place(
        name, f"file://{folder}/{name}", fs.LocalFileSystem(), f"{folder}/{name}", tmp_path
    )


@pytest.fixture(params=["bucket", "disk"])
def place(request):
    return request.getfixturevalue(request.param)
