"""The SQL that third-party Flight connectors send, in the form that their source builds it."""

import pyarrow as pa
import pytest
from dataset import PEOPLE_COLUMNS
from pyarrow import flight

# reproio/trino-flight-sql-connector: unquoted lower-case names, and OR chains in place of IN.
TRINO = [
    ("SELECT firstname, age FROM test.people WHERE (id = 1)", [("Ada", 36)]),
    ("SELECT id FROM test.people WHERE (id = 1 OR id = 3 OR id = 9)", [(1,), (3,)]),
    ("SELECT id FROM test.people WHERE ((age >= 18 AND age < 50) OR age IS NULL)", [(1,), (4,)]),
    ("SELECT 1 FROM test.people WHERE (city = 'Lagos') AND age IS NOT NULL", [(1,), (1,)]),
    ("SELECT id FROM test.types WHERE (born = DATE '2024-02-29') AND (flag = TRUE)", [(1,)]),
]
# qwshen/spark-flight-connector: SQL text as a command, and every literal but a number as a string.
SPARK = [
    ('select "firstName" from test.people where "age" is not null and "age" > 40', [("Chen",)]),
    ("select id from test.people where city in ('Pune','Porto')", [(2,), (4,)]),
    ("select id from test.people where firstName like 'A%' or not (age < 50)", [(1,), (3,)]),
    ("select id from test.types where born = '2024-02-29'", [(1,)]),
    ("select id from test.types where moment >= '2024-02-29 12:34:56.789'", [(1,)]),
    ("select id from test.types where flag = 'true'", [(1,)]),
    ("select count(*) from test.people", [(4,)]),
    (
        "select city, count(distinct(id)), max(age) from test.people group by city",
        [("Lagos", 2, 52), ("Porto", 1, 17), ("Pune", 1, None)],
    ),
    ("select id from (select * from test.people where id < 3) t where (1 <= id)", [(1,), (2,)]),
]
# DuckDB's adbc_scanner: quoted names, and filters as parameters.
DUCKDB = [
    ('SELECT "id" FROM "test"."people" WHERE "age" >= ? AND "age" <= ?', (18, 40), [(1,)]),
    ('SELECT "id" FROM "aerospike"."test"."people" WHERE "id" IN (?, ?)', (2, 9), [(2,)]),
    ('SELECT "id" FROM "test"."people" WHERE ("city" = ? OR "age" IS NULL)', ("x",), [(4,)]),
]


def test_trino_connector_discovers_tables(rows, cursor):
    assert ("test",) in rows("SELECT schema_name FROM information_schema.schemata")
    tables = "SELECT table_name FROM information_schema.tables WHERE lower(table_schema) = 'test'"
    assert ("people",) in rows(tables)
    cursor.execute("SELECT * FROM test.people WHERE 1=0")
    empty = cursor.fetch_arrow_table()
    assert (empty.num_rows, empty.schema.names) == (0, list(PEOPLE_COLUMNS))
    assert empty.schema.field("city").type == pa.string()


@pytest.mark.parametrize(("sql", "wanted"), TRINO)
def test_trino_connector_scans(rows, sql, wanted):
    assert sorted(rows(sql)) == wanted


@pytest.mark.parametrize(("sql", "wanted"), SPARK)
def test_spark_connector_scans(gateway, sql, wanted):
    with flight.connect(gateway.url) as client:
        [endpoint] = client.get_flight_info(flight.FlightDescriptor.for_command(sql)).endpoints
        result = client.do_get(endpoint.ticket).read_all()
    assert sorted(tuple(row.values()) for row in result.to_pylist()) == wanted


@pytest.mark.parametrize(("sql", "parameters", "wanted"), DUCKDB)
def test_duckdb_scanner_probes_and_scans(cursor, rows, sql, parameters, wanted):
    cursor.execute('SELECT * FROM "test"."people"')
    assert [column[0] for column in cursor.description] == list(PEOPLE_COLUMNS)
    assert rows(sql, *parameters) == wanted
