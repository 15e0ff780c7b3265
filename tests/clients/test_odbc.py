"""The Apache Arrow Flight SQL ODBC driver under unixODBC.

No package registry has a Linux build. These run where FLIGHT_SQL_ODBC_DRIVER names its library.
"""

import json
import os
from contextlib import closing

import pytest
from dataset import MOMENT, NUMBERS, PEOPLE_COLUMNS, TYPES

DRIVER = os.environ.get("FLIGHT_SQL_ODBC_DRIVER")
if not DRIVER:
    pytest.skip("FLIGHT_SQL_ODBC_DRIVER is not set", allow_module_level=True)

import pyodbc  # noqa: E402 (it needs unixODBC)

NESTED = {"scores": [1, 2], "stock": [{"key": "k", "value": 7}], "career": TYPES["career"][3]}


def connect(gateway, **settings):
    address = {"driver": DRIVER, "host": "127.0.0.1", "port": gateway.port, "useEncryption": False}
    text = ";".join(f"{name}={value}" for name, value in (address | settings).items())
    return closing(pyodbc.connect(text, autocommit=True))


@pytest.fixture
def odbc(gateway):
    with connect(gateway) as connection:
        # The driver's wide characters cannot hold an emoji.
        connection.setdecoding(pyodbc.SQL_CHAR, "utf-8")
        yield connection


@pytest.mark.parametrize("name", TYPES)
def test_each_type_reads_with_its_null(odbc, name):
    [value], [missing] = odbc.execute(f"SELECT {name} FROM test.types ORDER BY id").fetchall()
    wanted = NESTED.get(name, MOMENT if name == "instant" else TYPES[name][3])
    assert (json.loads(value) if name in NESTED else value) == wanted
    assert missing == (2 if name == "id" else None)


def test_catalog_functions_describe_tables(odbc):
    cursor = odbc.cursor()
    assert "people" in [row.table_name for row in cursor.tables(schema="test", tableType="TABLE")]
    columns = cursor.columns(table="people", schema="test").fetchall()
    assert [row.column_name for row in columns] == list(PEOPLE_COLUMNS)
    assert len(cursor.columns(table="types").fetchall()) == len(TYPES)
    assert {"bigint", "varchar"} <= {row.type_name.lower() for row in cursor.getTypeInfo()}


def test_get_info_has_the_values_that_lack_a_default(odbc):
    assert odbc.getinfo(pyodbc.SQL_DBMS_NAME) == "Aeroflight"
    assert odbc.getinfo(pyodbc.SQL_IDENTIFIER_QUOTE_CHAR) == '"'
    assert odbc.getinfo(pyodbc.SQL_CATALOG_NAME) is True
    assert odbc.getinfo(pyodbc.SQL_TXN_CAPABLE) == 0
    assert odbc.getinfo(pyodbc.SQL_TXN_ISOLATION_OPTION) == 0


def test_200_endpoints_give_every_row_once(gateway):
    # The driver's reader threads can miss a wake-up and hang once its queue of batches is full.
    with connect(gateway, split_number=200, schema="test", ChunkBufferCapacity=1000) as odbc:
        assert sorted(n for (n,) in odbc.execute("SELECT id FROM numbers")) == list(range(NUMBERS))


def test_a_result_may_be_empty_or_an_error(odbc):
    assert odbc.execute("SELECT * FROM test.people WHERE false").fetchall() == []
    with pytest.raises(pyodbc.Error, match="nowhere"):
        odbc.execute("SELECT * FROM test.nowhere")


def test_a_write_runs_once(odbc, counters, stored):
    assert odbc.execute(f"UPDATE test.{counters} SET n = n + 1").fetchval() == 3
    assert stored(counters) == dict.fromkeys([1, 2, 3], (1, 2))


def test_tls_and_a_password(secured):
    trust = {"trustedCerts": secured.identity.certificate, "useSystemTrustStore": False}
    login = {"uid": secured.user, "pwd": secured.password}
    with connect(secured.gateway, useEncryption=True, **trust, **login) as odbc:
        assert odbc.execute("SELECT current_user").fetchval() == secured.user
