"""pandas and Polars, over ADBC."""

import pandas as pd
import polars as pl
from dataset import PEOPLE, TYPES

FULL_ROW = {name: column[3] for name, column in TYPES.items()}


def test_pandas_reads_every_type(connection):
    frame = pd.read_sql("SELECT * FROM test.types ORDER BY id", connection, dtype_backend="pyarrow")
    assert frame.iloc[0].to_dict() == FULL_ROW
    assert frame.iloc[1].drop("id").isna().all()


def test_pandas_reads_a_table_by_name(connection):
    # pandas leaves its own `schema` argument out of the query.
    connection.adbc_current_db_schema = "test"
    frame = pd.read_sql_table("people", connection)
    assert sorted(frame["firstName"]) == [person[1] for person in PEOPLE]


def test_pandas_creates_appends_and_replaces(connection, table, rows):
    frame = pd.DataFrame({"n": [1, 2], "word": ["a", None]})
    for if_exists, copies in [("fail", 1), ("append", 2), ("replace", 1)]:
        assert frame.to_sql(table, connection, schema="test", if_exists=if_exists, index=False) == 2
        wanted = [(1, "a")] * copies + [(2, None)] * copies
        assert rows(f"SELECT n, word FROM test.{table} ORDER BY n") == wanted


def test_polars_reads_every_type(connection):
    frame = pl.read_database("SELECT * FROM test.types ORDER BY id", connection)
    assert frame.drop("stock").row(0, named=True) == {
        name: value for name, value in FULL_ROW.items() if name != "stock"
    }
    assert frame.null_count().row(0) == (0, *[1] * (len(TYPES) - 1))


def test_polars_writes_and_reads_back(connection, table):
    frame = pl.DataFrame({"n": [1, 2], "word": ["a", None], "tags": [["x"], []]})
    assert frame.write_database(f"test.{table}", connection, engine="adbc") == 2
    assert pl.read_database(f"SELECT * FROM test.{table} ORDER BY n", connection).equals(frame)
