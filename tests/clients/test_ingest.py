"""Bulk ingest through ADBC: its modes, and what each Arrow type becomes."""

import datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from dataset import JOB, TYPES


@pytest.fixture
def ingest(cursor, table):
    return lambda data, mode="create": cursor.adbc_ingest(table, data, mode, db_schema_name="test")


@pytest.fixture
def column(rows, table):
    return lambda: [n for (n,) in rows(f"SELECT n FROM test.{table} ORDER BY n")]


def numbers(*values):
    return pa.table({"n": pa.array(values, pa.int64())})


@pytest.mark.parametrize("mode", ["create", "create_append", "replace"])
def test_a_missing_table_is_created(ingest, column, mode):
    assert ingest(numbers(1, 1, None), mode) == 3
    assert column() == [1, 1, None]


@pytest.mark.parametrize(
    ("mode", "afterwards"), [("append", [1, 2]), ("create_append", [1, 2]), ("replace", [2])]
)
def test_an_existing_table_is_added_to_or_replaced(ingest, column, mode, afterwards):
    ingest(numbers(1))
    assert ingest(numbers(2), mode) == 1
    assert column() == afterwards


def test_append_needs_a_table_and_create_needs_none(ingest, column, table):
    with pytest.raises(dbapi.Error, match=table):
        ingest(numbers(1), "append")
    ingest(numbers(1))
    with pytest.raises(dbapi.Error, match="already exists"):
        ingest(numbers(2))
    assert column() == [1]


def test_a_replace_whose_source_fails_keeps_the_old_rows(ingest, column):
    def batches():
        yield from numbers(2).to_batches()
        raise OSError("the source broke")

    ingest(numbers(1))
    with pytest.raises(dbapi.Error, match="the source broke"):
        ingest(pa.RecordBatchReader.from_batches(numbers().schema, batches()), "replace")
    assert column() == [1]


def test_the_official_client_reads_what_was_ingested(ingest, rows, table, official):
    columns = ", ".join(f"{name} {column[0]}" for name, column in TYPES.items())
    rows(f"CREATE TABLE test.{table} ({columns}, PRIMARY KEY (id)) WITH (set = '{table}')")
    data = pa.table({name: pa.array([column[3]], column[2]) for name, column in TYPES.items()})
    assert ingest(data, "append") == 1
    _, _, bins = official.get(("test", table, 1))
    assert bins == {name: column[1] for name, column in TYPES.items()}


SAME_TYPE = [
    (pa.bool_(), [True, False]),
    (pa.int8(), [-128, 127]),
    (pa.int16(), [-(2**15), 2**15 - 1]),
    (pa.int32(), [-(2**31), 2**31 - 1]),
    (pa.int64(), [-(2**63), 2**63 - 1]),
    (pa.float32(), [0.1, float("inf")]),
    (pa.float64(), [5e-324, -float("inf")]),
    (pa.decimal128(38, 10), [Decimal("-9999999999999999999999999999.9999999999"), 0]),
    (pa.string(), ["", "a\0📏"]),
    (pa.binary(), [b"", b"\xff\0"]),
    (pa.date32(), [datetime.date.min, datetime.date.max]),
    *[(pa.timestamp(unit), [-1, 1_709_210_097]) for unit in ("s", "ms", "us", "ns")],
    (pa.timestamp("ns", "UTC"), [2**63 - 1]),
    (pa.list_(JOB), [[], [None, {"job": None, "years": 1}]]),
    (pa.map_(pa.int64(), pa.list_(pa.binary())), [[], [(1, [b"x"]), (2, None)]]),
    (JOB, [{"job": None, "years": None}]),
]
PLAINER_TYPE = [
    (pa.uint8(), pa.int16(), [255]),
    (pa.uint32(), pa.int64(), [2**32 - 1]),
    (pa.large_string(), pa.string(), ["not json"]),
    (pa.string_view(), pa.string(), ["longer than twelve bytes"]),
    (pa.dictionary(pa.int32(), pa.string()), pa.string(), ["a", "b", "a"]),
    (pa.binary(2), pa.binary(), [b"ab"]),
    (pa.large_list(pa.int64()), pa.list_(pa.int64()), [[1]]),
    (pa.timestamp("us", "Asia/Tokyo"), pa.timestamp("us", "UTC"), [1]),
]


@pytest.mark.parametrize(
    ("sent", "read", "values"),
    [(kind, kind, values) for kind, values in SAME_TYPE] + PLAINER_TYPE,
    ids=lambda argument: str(argument) if isinstance(argument, pa.DataType) else "",
)
def test_values_come_back_exactly(ingest, cursor, table, sent, read, values):
    values = [*values, None]
    ingest(pa.table({"n": range(len(values)), "a_name_too_long_for_a_bin": pa.array(values, sent)}))
    cursor.execute(f"SELECT a_name_too_long_for_a_bin FROM test.{table} ORDER BY n")
    assert cursor.fetch_arrow_table()[0].combine_chunks() == pa.array(values, read)


@pytest.mark.parametrize("kind", [pa.duration("s"), pa.month_day_nano_interval()], ids=str)
def test_a_type_without_a_column_type_is_refused_up_front(ingest, rows, table, kind):
    with pytest.raises(dbapi.Error, match="odd"):
        ingest(pa.table({"odd": pa.nulls(1, kind)}))
    assert (table,) not in rows("SHOW TABLES FROM test")


def test_one_message_may_be_larger_than_grpcs_default(gateway, rows, table):
    options = {"adbc.flight.sql.client_option.with_max_msg_size": str(64 << 20)}
    data = pa.table({"body": [bytes(500_000)] * 80})
    with gateway.connect(options) as connection, connection.cursor() as cursor:
        assert cursor.adbc_ingest(table, data, db_schema_name="test") == 80
    assert rows(f"SELECT body FROM test.{table}") == [(bytes(500_000),)] * 80
