"""Writes through ADBC and pyarrow: once on every route, with true counts."""

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from pyarrow import flight

UNTOUCHED = dict.fromkeys([1, 2, 3], (0, 1))
# Each statement, the rows that it changes, and each key's `n` and generation afterwards.
STATEMENTS = {
    "insert": ("INSERT INTO {} VALUES (4, 7), (5, NULL)", 2, UNTOUCHED | {4: (7, 1), 5: (None, 1)}),
    "update": ("UPDATE {} SET n = n + 1 WHERE id > 1", 2, UNTOUCHED | {2: (1, 2), 3: (1, 2)}),
    "delete": ("DELETE FROM {} WHERE id <> 2", 2, {2: (0, 1)}),
    "nothing": ("DELETE FROM {} WHERE id = 9", 0, UNTOUCHED),
    "conflict": (
        "INSERT INTO {} VALUES (1, 9), (4, 9) ON CONFLICT DO NOTHING",
        1,
        UNTOUCHED | {4: (9, 1)},
    ),
    "merge": (
        """MERGE INTO {} t USING (VALUES 3, 4) s (id) ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 5)""",
        2,
        UNTOUCHED | {3: (1, 2), 4: (5, 1)},
    ),
}


def as_execute(_, cursor, sql):
    return cursor.execute(sql).rowcount


def as_query(_, cursor, sql):
    cursor.adbc_statement.set_sql_query(sql)
    stream, _ = cursor.adbc_statement.execute_query()
    return pa.table(stream)["rows"][0].as_py()


def as_update(_, cursor, sql):
    cursor.adbc_statement.set_sql_query(sql)
    return cursor.adbc_statement.execute_update()


def as_prepared_update(_, cursor, sql):
    cursor.adbc_prepare(sql)
    return cursor.adbc_statement.execute_update()


def as_flight_read_twice(gateway, _, sql):
    with flight.connect(gateway.url) as client:
        [endpoint] = client.get_flight_info(flight.FlightDescriptor.for_command(sql)).endpoints
        first, second = (client.do_get(endpoint.ticket).read_all() for _ in range(2))
    assert first == second
    return first["rows"][0].as_py()


@pytest.mark.parametrize("kind", STATEMENTS)
@pytest.mark.parametrize(
    "route", [as_execute, as_query, as_update, as_prepared_update, as_flight_read_twice]
)
def test_a_write_runs_once_and_counts_its_rows(gateway, cursor, counters, stored, route, kind):
    sql, count, afterwards = STATEMENTS[kind]
    assert route(gateway, cursor, sql.format(f"test.{counters}")) == count
    assert stored(counters) == afterwards


def test_a_write_runs_though_its_result_is_never_read(connection, counters, stored):
    with connection.cursor() as cursor:
        cursor.execute(f"UPDATE test.{counters} SET n = ? WHERE id = ?", (8, 1))
    assert stored(counters) == UNTOUCHED | {1: (8, 2)}


def test_a_batch_runs_once_for_each_row(cursor, counters, stored):
    cursor.executemany(f"INSERT INTO test.{counters} VALUES (?, ?)", [(4, 1), (5, None)])
    assert cursor.rowcount == 2
    increments = [(1, 1), (10, 1), (5, 2), (5, 99)]
    cursor.executemany(f"UPDATE test.{counters} SET n = n + ? WHERE id = ?", increments)
    assert cursor.rowcount == 3
    assert stored(counters) == {1: (11, 3), 2: (5, 2), 3: (0, 1), 4: (1, 1), 5: (None, 1)}


def test_describing_a_write_changes_nothing(cursor, rows, counters, stored):
    sql = f"DELETE FROM test.{counters}"
    cursor.adbc_prepare(sql)
    cursor.adbc_execute_schema(sql)
    rows(f"EXPLAIN {sql}")
    assert stored(counters) == UNTOUCHED


def test_insert_does_not_overwrite(rows, counters, stored):
    with pytest.raises(dbapi.Error, match="already"):
        rows(f"INSERT INTO test.{counters} VALUES (1, 9)")
    assert stored(counters) == UNTOUCHED


def test_a_write_inside_a_transaction_is_refused(rows, counters, stored):
    rows("START TRANSACTION")
    with pytest.raises(dbapi.Error, match=r"(?i)transaction"):
        rows(f"DELETE FROM test.{counters}")
    rows("ROLLBACK")
    assert stored(counters) == UNTOUCHED
