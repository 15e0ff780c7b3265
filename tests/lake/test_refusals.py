"""What is refused or fails, and what the messages give away."""

import socket

import pytest
from adbc_driver_manager import Error

from harness import s3


@pytest.fixture
def failure(run, s3_server):
    """The message of a statement that fails, checked to hold no endpoint and no key."""

    def failure(gateway, sql):
        with pytest.raises(Error) as caught:
            run(gateway, sql)
        message = str(caught.value)
        for secret in ["http://", s3_server.endpoint.removeprefix("http://"), "-key"]:
            assert secret not in message
        return message

    return failure


def statements(url):
    table = f"refused WITH (external_location = '{url}')"
    return [
        f"CREATE TABLE {table}",
        f"CREATE TABLE refused (n bigint) WITH (external_location = '{url}')",
        f"CREATE TABLE {table} AS SELECT 1 AS n",
    ]


def test_only_the_allowed_prefixes_are_reached(gateway, failure, folder):
    for url, cause in [
        (f"s3://{s3.BUCKET}/data2", "--external-location"),
        (f"s3://{s3.BUCKET}", "--external-location"),
        (f"s3://{s3.BUCKET}/data/../other", "'..'"),
        (f"s3://{s3.BUCKET}/data/%2e%2e/other", "encoded characters"),
        (f"s3://{s3.ACCESS_KEY}:{s3.SECRET_KEY}@{s3.BUCKET}/data", "gateway's settings"),
        (f"file://{folder}-other", "--external-location"),
        (f"file://{folder}/*", "wildcards"),
    ]:
        for statement in statements(url):
            assert cause in failure(gateway, statement)


def test_sql_cannot_name_an_endpoint_or_a_file(gateway, failure, disk, s3_server):
    disk.put("data.csv", "n\n1\n")
    properties = disk.properties(f"endpoint = '{s3_server.endpoint}'")

    assert "no property 'endpoint'" in failure(gateway, f"CREATE TABLE t (n bigint) {properties}")
    for statement in [
        f'SELECT * FROM "{disk.root}/data.csv"',
        f"COPY (SELECT 1) TO '{disk.root}/copy.csv'",
        f"CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{disk.root}'",
    ]:
        failure(gateway, statement)
    assert disk.paths() == ["data.csv"]


def test_a_stored_table_needs_its_location_to_be_still_allowed(place, rows, start_gateway, failure):
    rows(f"CREATE TABLE {place.table} {place.properties()} AS SELECT 1 AS n")

    with start_gateway(locations=[]) as closed:
        for statement in [f"SELECT * FROM {place.table}", f"INSERT INTO {place.table} VALUES (2)"]:
            assert "--external-location" in failure(closed, statement)


def test_a_read_only_gateway_reads_but_writes_no_file(disk, rows, run, start_gateway, failure):
    create = f"TABLE {disk.table} {disk.properties()} AS SELECT 1 AS n"
    rows(f"CREATE {create}")
    before = disk.paths()

    with start_gateway(writes=False) as read_only:
        assert run(read_only, f"SELECT * FROM {disk.table}") == [(1,)]
        for statement in [f"CREATE OR REPLACE {create}", f"INSERT INTO {disk.table} VALUES (2)"]:
            assert "--allow-writes" in failure(read_only, statement)

    assert disk.paths() == before


def test_a_missing_bucket_is_named(gateway, failure):
    for statement in statements("s3://missing-bucket/t"):
        message = failure(gateway, statement)

        assert "NOT_FOUND" in message
        assert "s3://missing-bucket/t: the bucket does not exist" in message


@pytest.mark.parametrize("file_format", ["PARQUET", "JSON", "CSV"])
def test_a_corrupt_file_is_named(place, rows, gateway, failure, file_format):
    properties = place.properties(f"format = '{file_format}'")
    rows(f"CREATE TABLE {place.table} {properties} AS SELECT 1 AS n")
    place.put("damaged", b"\x1f\x8b\x08 and then nonsense")

    assert f"{place.url}/damaged" in failure(gateway, f"SELECT * FROM {place.table}")


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_wrong_credentials_are_reported_but_not_shown(bucket, start_gateway, failure, variable):
    with start_gateway(**{variable: "wrong-key"}) as gateway:
        for statement in statements(bucket.url):
            assert f"{bucket.url}: S3 refused" in failure(gateway, statement)


def test_an_unreachable_server_is_reported_but_not_shown(bucket, start_gateway, failure):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with start_gateway("--s3-endpoint", f"http://{address}") as gateway:
            message = failure(gateway, statements(bucket.url)[0])

    assert f"{bucket.url}: the gateway cannot reach S3" in message
    assert address not in message


def test_a_gateway_without_credentials_does_not_start(start_gateway, s3_server):
    # Were it to look for credentials after all, it would ask only the test's own server.
    blank = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    with (
        pytest.raises(RuntimeError, match="no S3 credentials"),
        start_gateway(**blank, AWS_METADATA_ENDPOINT=s3_server.endpoint),
    ):
        pass
