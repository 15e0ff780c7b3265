"""The flightsql-dbapi package, which reads only the first endpoint and binds unions."""

import flightsql
import pytest
from dataset import NUMBERS, PEOPLE_COLUMNS


@pytest.fixture
def database(gateway):
    client = flightsql.FlightSQLClient(host="127.0.0.1", port=gateway.port, insecure=True)
    with flightsql.connect(client) as database:
        yield database


def test_the_first_endpoint_has_every_row(database):
    assert len(database.execute("SELECT id FROM test.numbers").fetchall()) == NUMBERS


def test_parameters_bind(database):
    sql = "SELECT firstName FROM test.people WHERE age > ? AND city = ?"
    assert database.execute(sql, (40, "Lagos")).fetchall() == [["Chen"]]


def test_metadata_lists_schemas_tables_columns_and_keys(database):
    assert "test" in database.flightsql_get_schema_names()
    assert "people" in database.flightsql_get_table_names("test")
    columns = database.flightsql_get_columns("people", "test")
    assert [column["name"] for column in columns] == list(PEOPLE_COLUMNS)
    keys = database.flightsql_get_primary_keys("people", "test")
    assert [key["column_name"] for key in keys] == ["id"]
    assert database.flightsql_get_foreign_keys("people", "test") == []


def test_each_write_runs_once(database, counters, stored):
    update = f"UPDATE test.{counters} SET n = n + 1"
    assert database.execute(update).fetchall() == [[3]]
    assert database.client.execute_update(f"{update} WHERE id > 1") == 2
    database.executemany(f"{update} WHERE id = ?", [(1,), (3,)])
    assert stored(counters) == {1: (2, 3), 2: (2, 3), 3: (3, 4)}


def test_tls_and_a_password(secured):
    client = flightsql.FlightSQLClient(
        host="127.0.0.1",
        port=secured.gateway.port,
        user=secured.user,
        password=secured.password,
        tls_root_certs=secured.identity.certificate.read_bytes(),
    )
    with flightsql.connect(client) as database:
        assert database.execute("SELECT current_user").fetchall() == [[secured.user]]
