"""Files that other programs wrote, alone and with sets."""

import datetime
import gzip
import io
import json
from decimal import Decimal

import polars
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from adbc_driver_manager import Error

PERSONS = """(
    firstName varchar,
    address ROW(street varchar, city varchar),
    jobs ARRAY(ROW(job varchar, episode varchar))
)"""


def parquet(table, **options):
    buffer = io.BytesIO()
    pq.write_table(table, buffer, **options)
    return buffer.getvalue()


def columns(rows, table):
    return {name: sql_type for name, sql_type, *_ in rows(f"DESCRIBE {table}")}


def test_nested_json_is_read_whatever_its_case_and_packing(place, rows):
    homer = {"FirstName": "Homer", "address": {"CITY": "Springfield"}, "Jobs": [{"Job": "clown"}]}
    marge = {"firstname": "Marge", "jobs": [{"job": "cop", "episode": "6"}, {"job": "painter"}]}
    place.put("part-0", gzip.compress(json.dumps(homer).encode()))
    place.put("2024/part-1.json", json.dumps(marge, indent=2))
    place.put("_SUCCESS", "")
    place.put("_temporary/part-2", "{")

    rows(f"CREATE TABLE {place.table} {PERSONS} " + place.properties("format = 'JSON'"))

    assert rows(
        f"SELECT firstName, address.city, j.job FROM {place.table} "
        "CROSS JOIN UNNEST(jobs) AS j(job, episode) ORDER BY 3"
    ) == [("Homer", "Springfield", "clown"), ("Marge", None, "cop"), ("Marge", None, "painter")]


def test_a_set_joins_partitioned_history(place, rows, users):
    history = pa.table(
        {
            "Buyer": pa.array([1, 2, 2, 5000], pa.int32()),
            "amount": [Decimal("1.50"), Decimal("2.25"), Decimal("4.00"), Decimal("9.99")],
            "day": [datetime.date(2024, 1, day) for day in [1, 2, 2, 2]],
            "shop": ["a b", "ü/%", None, "x"],
        }
    )
    pyarrow.dataset.write_dataset(
        history,
        place.root,
        filesystem=place.files,
        format="parquet",
        partitioning=["day", "shop"],
        partitioning_flavor="hive",
    )
    place.put("day=2023-01-01/shop=old/broken", "never opened")
    declared = "(buyer bigint, amount decimal(9,2), day date, shop varchar)"
    partitioned = place.properties("partitioned_by = ARRAY['day', 'shop']")
    rows(f"CREATE TABLE {place.table} {declared} {partitioned}")
    query = (
        f"SELECT name, shop, amount FROM {place.table} JOIN {users} ON id = buyer "
        "WHERE year(day) = 2024 ORDER BY amount"
    )

    assert rows(query) == [
        ("user 1", "a b", Decimal("1.50")),
        ("user 2", "ü/%", Decimal("2.25")),
        ("user 2", None, Decimal("4.00")),
    ]
    assert "files=4" in str(rows(f"EXPLAIN {query}"))


def test_a_set_is_loaded_from_parquet(place, rows, cluster):
    count = 3000
    source = pa.table({"id": range(count), "tags": [[f"t{n}"] for n in range(count)]})
    place.put("data", parquet(source, row_group_size=500, compression="zstd"))
    rows(f"CREATE TABLE {place.table} {place.properties()}")
    name = f"from_{place.table}"
    rows(f"CREATE TABLE {name} (id bigint PRIMARY KEY, tags array(varchar)) WITH (set = '{name}')")

    assert rows(f"INSERT INTO {name} SELECT * FROM {place.table}") == count

    with cluster.client() as client:
        assert len(client.query("test", name).results()) == count
        assert client.get(("test", name, 2999))[2]["tags"] == ["t2999"]


def test_types_of_other_writers_are_inferred(disk, rows):
    far = datetime.datetime(9999, 12, 31, 23, 59, 59, 999999)
    disk.put("spark", parquet(pa.table({"at": [far]}), use_deprecated_int96_timestamps=True))
    frame = polars.DataFrame(
        {"text": ["not json"], "kind": ["a"], "big": [2**64 - 1], "list": [[1]]},
        schema_overrides={"kind": polars.Categorical, "big": polars.UInt64},
    )
    frame.write_parquet(f"{disk.root}/polars")

    rows(f"CREATE TABLE {disk.table} {disk.properties()}")

    assert columns(rows, disk.table) == {
        "text": "varchar",
        "kind": "varchar",
        "big": "decimal(20,0)",
        "list": "array(bigint)",
        "at": "timestamp(6)",
    }
    assert rows(f"SELECT * FROM {disk.table} ORDER BY 1") == [
        ("not json", "a", 2**64 - 1, [1], None),
        (None, None, None, None, far),
    ]


def test_filters_skip_row_groups(bucket, rows):
    numbers = range(50_000)
    source = pa.table({"N": numbers, "text": [f"{n * n:x}" * 4 for n in numbers]})
    bucket.put("data", parquet(source, row_group_size=2000))
    rows(f"CREATE TABLE {bucket.table} (n bigint, text varchar) {bucket.properties()}")
    query = f"SELECT text FROM {bucket.table} WHERE n BETWEEN 16 AND 16"

    assert rows(query) == [("100" * 4,)]

    [(plan,)] = rows(f"EXPLAIN ANALYZE {query}")
    assert plan.endswith("(2000 rows)")


def test_one_large_object_is_read_in_ranges(bucket, rows):
    lines = "".join(f"{n};{'é' * 2000}\r\n" for n in range(2500))
    bucket.put("export.csv", f"\ufeffId;Text\r\n{lines}")
    location = f"external_location = '{bucket.url}/export.csv'"

    rows(f"CREATE TABLE {bucket.table} WITH ({location}, format = 'csv')")

    totals = f"SELECT count(DISTINCT id), sum(length(text)) FROM {bucket.table}"
    assert rows(totals) == [(2500, 2500 * 2000)]
    with pytest.raises(Error, match="single file"):
        rows(f"INSERT INTO {bucket.table} VALUES (1, 'x')")


def test_a_neighbour_with_a_longer_name_is_not_part_of_the_table(bucket, rows):
    bucket.put("t/data", '{"a": 1}')
    bucket.put("t2/data", '{"a": 2}')
    bucket.put("t.json", '{"a": 3}')

    rows(
        f"CREATE TABLE {bucket.table} WITH (external_location = '{bucket.url}/t', format = 'JSON')"
    )

    assert rows(f"SELECT a FROM {bucket.table}") == [(1,)]


def test_a_table_outlives_the_gateway_and_its_files_outlive_it(bucket, start_gateway, run):
    properties = bucket.properties(
        "format = 'CSV', partitioned_by = ARRAY['p'], csv_separator = '|'"
    )
    with start_gateway() as first:
        run(first, f"CREATE TABLE {bucket.table} {properties} AS SELECT 1 AS n, 'x' AS p")

    with start_gateway() as second:
        assert run(second, f"SELECT * FROM {bucket.table}") == [(1, "x")]
        [(statement,)] = run(second, f"SHOW CREATE TABLE {bucket.table}")
        files = bucket.paths()
        run(second, f"DROP TABLE {bucket.table}")
        assert bucket.paths() == files
        run(second, statement)
        assert run(second, f"SELECT * FROM {bucket.table}") == [(1, "x")]
