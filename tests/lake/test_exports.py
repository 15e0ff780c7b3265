"""Exports, as pyarrow and DuckDB read them."""

import datetime
import json
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pyarrow as pa
import pytest
from adbc_driver_manager import Error

COUNTRIES = ["DE", "FR", "a/b=c", "日本"]
# About 20 MB as text, so several parts of an upload.
LARGE = (
    "SELECT n, array_join(repeat(to_hex(md5(to_utf8(CAST(n AS varchar)))), 64), '') AS text "
    "FROM UNNEST(sequence(1, 10000)) AS t(n)"
)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_set_is_exported_to_parquet(place, rows, users):
    export = f"CREATE TABLE {place.table} {place.properties()} AS SELECT * FROM {users}"

    assert rows(export) == 1000

    exported = place.with_pyarrow().sort_by("id").to_pylist()
    assert [row | {"tags": json.loads(row["tags"])} for row in exported] == [
        {"id": n, "name": f"user {n}", "country": COUNTRIES[n % 4], "tags": [n, {"x": 1.5}]}
        for n in range(1000)
    ]
    summary = "SELECT count(*), sum(id), min(typeof(tags)) FROM '{}/*.parquet'"
    assert place.with_duckdb(summary) == [(1000, 499500, "JSON")]
    assert rows(f"SELECT json_extract_scalar(tags, '$[0]') FROM {place.table} WHERE id = 7") == [
        ("7",)
    ]


@pytest.mark.parametrize("file_format", ["parquet", "json", "csv"])
def test_partitions_are_read_back_by_all(place, rows, users, file_format):
    properties = place.properties(f"format = '{file_format}', partitioned_by = ARRAY['country']")
    rows(f"CREATE TABLE {place.table} {properties} AS SELECT country, id FROM {users}")
    rows(f"INSERT INTO {place.table} VALUES (NULL, 1000), ('../../up', 1001), ('50% +1', 1002)")
    expected = [(n, COUNTRIES[n % 4]) for n in range(1000)]
    expected += [(1000, None), (1001, "../../up"), (1002, "50% +1")]

    by_pyarrow = place.with_pyarrow(file_format, partitioning="hive").sort_by("id").to_pylist()

    assert [(row["id"], row["country"]) for row in by_pyarrow] == expected
    assert (
        place.with_duckdb(f"SELECT id, country FROM '{{}}/*/*.{file_format}' ORDER BY 1")
        == expected
    )
    assert rows(f"SELECT id, country FROM {place.table} ORDER BY 1") == expected


def test_parquet_keeps_each_type(disk, rows):
    moment = datetime.datetime(2024, 1, 31, 10, 30)
    values = {
        "true": True,
        "TINYINT '-1'": -1,
        "REAL '0.5'": 0.5,
        "DECIMAL '12345678901234567890.12'": Decimal("12345678901234567890.12"),
        "X'00ff'": b"\x00\xff",
        "DATE '2024-01-31'": moment.date(),
        "TIMESTAMP '2024-01-31 10:30:00'": moment,
        "TIMESTAMP '2024-01-31 12:30:00.000 +02:00'": moment.replace(tzinfo=datetime.UTC),
        "ARRAY[1, NULL]": [1, None],
        "MAP(ARRAY['k'], ARRAY[1])": [("k", 1)],
        "CAST(ROW(1, 'x') AS ROW(a bigint, B varchar))": {"a": 1, "B": "x"},
        "NULL": None,
    }
    selected = ", ".join(f"{literal} AS c{index}" for index, literal in enumerate(values))

    rows(f"CREATE TABLE {disk.table} {disk.properties()} AS SELECT {selected}")

    [row] = disk.with_pyarrow().to_pylist()
    assert list(row.values()) == list(values.values())
    assert rows(f"SELECT * FROM {disk.table}") == [tuple(values.values())]
    nested = "SELECT c6, c8, c9['k'], c10.B FROM '{}/*.parquet'"
    assert disk.with_duckdb(nested) == [(moment, [1, None], 1, "x")]


def test_a_large_file_goes_up_in_parts(bucket, rows, s3_server):
    properties = bucket.properties("format = 'JSON'")

    assert rows(f"CREATE TABLE {bucket.table} {properties} AS {LARGE}") == 10000

    intact = (
        "SELECT count(DISTINCT n) FROM '{}/*.json' WHERE text = repeat(upper(md5(n::text)), 64)"
    )
    assert bucket.with_duckdb(intact) == [(10000,)]
    assert s3_server.unfinished_uploads(bucket.table) == 0


def test_replacing_in_place_leaves_only_the_new_rows(place, rows):
    rows(f"CREATE TABLE {place.table} {place.properties()} AS SELECT 1 AS n")
    rows(f"INSERT INTO {place.table} SELECT n + 1 FROM {place.table}")
    properties = place.properties("partitioned_by = ARRAY['n']")

    rows(
        f"CREATE OR REPLACE TABLE {place.table} {properties} "
        f"AS SELECT 'x' AS s, n FROM {place.table}"
    )

    assert rows(f"SELECT * FROM {place.table} ORDER BY n") == [("x", 1), ("x", 2)]
    assert place.with_pyarrow(partitioning="hive").to_pydict() == {"s": ["x", "x"], "n": [1, 2]}


def test_readers_see_one_whole_version_while_a_table_is_replaced(place, rows):
    def replace(version):
        properties = place.properties("partitioned_by = ARRAY['p']")
        query = f"SELECT {version} AS version, p FROM UNNEST(sequence(1, 20)) AS t(p)"
        rows(f"CREATE OR REPLACE TABLE {place.table} {properties} AS {query}")

    def read():
        try:
            return rows(f"SELECT count(*), count(DISTINCT version) FROM {place.table}")[0]
        except Error as error:
            return "again" if "Run the statement again" in str(error) else error

    replace(0)
    seen = {read()}
    with ThreadPoolExecutor(1) as pool:
        replacing = pool.submit(lambda: [replace(version) for version in range(1, 5)])
        while not replacing.done():
            seen.add(read())
        replacing.result()

    assert seen - {"again"} == {(20, 1)}


def test_other_files_are_never_replaced(place, rows):
    place.put("theirs.json", '{"n": 1}')
    table = f"{place.table} " + place.properties("format = 'JSON'")
    rows(f"CREATE TABLE {table}")

    with pytest.raises(Error, match=r"ALREADY_EXISTS.*theirs\.json"):
        rows(f"CREATE OR REPLACE TABLE {table} AS SELECT 2 AS n")

    assert place.paths() == ["theirs.json"]
    assert rows(f"SELECT * FROM {place.table}") == [(1,)]


def test_a_failed_statement_changes_nothing(place, rows, s3_server):
    table = f"{place.table} " + place.properties("format = 'CSV'")
    rows(f"CREATE TABLE {table} AS SELECT 1 AS n, 'old' AS text")
    before = place.paths()
    # It fails on its last row, after several parts have been sent.
    failing = f"SELECT CAST(n / (10000 - n) AS integer) AS n, text FROM ({LARGE})"

    for statement in [f"CREATE OR REPLACE TABLE {table} AS", f"INSERT INTO {place.table}"]:
        with pytest.raises(Error, match=r"(?i)by zero"):
            rows(f"{statement} {failing}")

        assert (place.paths(), s3_server.unfinished_uploads(place.table)) == (before, 0)
    assert rows(f"SELECT * FROM {place.table}") == [(1, "old")]


def test_an_upload_that_breaks_off_is_aborted(bucket, cursor, rows, s3_server):
    rows(f"CREATE TABLE {bucket.table} (text varchar) " + bucket.properties("format = 'CSV'"))
    batch = pa.record_batch({"text": ["x" * 1000] * 1000})

    def batches():
        yield from [batch] * 12
        wait_until(lambda: s3_server.unfinished_uploads(bucket.table))
        assert bucket.paths() == []
        raise OSError("the client broke")

    source = pa.RecordBatchReader.from_batches(batch.schema, batches())
    with pytest.raises(Error, match="the client broke"):
        cursor.adbc_ingest(bucket.table, source, mode="append")
    # Until then the driver keeps its call open.
    cursor.close()

    wait_until(lambda: s3_server.unfinished_uploads(bucket.table) == 0)
    assert bucket.paths() == []


def test_a_gateway_that_is_killed_leaves_nothing_to_read(
    place, start_gateway, run, rows, s3_server
):
    endless = f"SELECT text FROM ({LARGE}) CROSS JOIN UNNEST(sequence(1, 10000)) AS t(copy)"
    table = f"{place.table} " + place.properties("format = 'CSV'")
    with ThreadPoolExecutor(1) as pool:
        with start_gateway() as doomed:
            export = pool.submit(run, doomed, f"CREATE TABLE {table} AS {endless}")
            wait_until(lambda: place.paths() or s3_server.unfinished_uploads(place.table))
        assert isinstance(export.exception(), Error)

    assert all(path.startswith(".") and path.endswith(".tmp") for path in place.paths())
    rows(f"CREATE TABLE {table} AS SELECT 'new' AS text")
    assert place.with_pyarrow("csv").to_pydict() == {"text": ["new"]}


def test_rows_of_parameters_go_into_one_file(disk, cursor, rows):
    rows(f"CREATE TABLE {disk.table} (n tinyint, s varchar) {disk.properties()}")
    insert = f"INSERT INTO {disk.table} (s, n) VALUES (?, ?)"

    cursor.executemany(insert, [("a", 1), ("b", 2), (None, 3)])
    with pytest.raises(Error):
        cursor.executemany(insert, [("c", 4), ("too large", 300)])

    assert rows(f"SELECT * FROM {disk.table} ORDER BY n") == [(1, "a"), (2, "b"), (3, None)]
    assert len(disk.paths()) == 1


@pytest.mark.parametrize(
    "statement", ["UPDATE {} SET n = 2", "DELETE FROM {}", "TRUNCATE TABLE {}"]
)
def test_rows_in_files_cannot_be_changed(disk, rows, statement):
    rows(f"CREATE TABLE {disk.table} {disk.properties()} AS SELECT 1 AS n")

    with pytest.raises(Error, match=r"table of files|only on sets"):
        rows(statement.format(disk.table))

    assert rows(f"SELECT * FROM {disk.table}") == [(1,)]
