"""What the ODBC driver sends and takes for granted, replayed with the same C++ Flight client."""

import flightsql
import pyarrow as pa
import pytest
from dataset import NUMBERS
from flightsql.client import FlightSQLCallOptions

# The driver casts these values without looking at their union member.
INFO_MEMBERS = {
    "string_value": [0, 1, 2, 504, 513, 514, 529, 530, 531],
    "bool_value": [3, 500, 501, 502, 506, 515, 516, 518, 563],
    "bigint_value": [503, 505, 507, 541, 542, 543, 562],
    "int32_bitmask": [522, 525, 526, 528, 533, 534, 535, 538, 540, 564],
    "string_list": [508, 509, 510, 511, 512],
}


@pytest.fixture
def client(gateway):
    """Logs in though the gateway asks for no login, since a DSN often names a user."""
    client = flightsql.FlightSQLClient(
        host="127.0.0.1", port=gateway.port, insecure=True, user="anyone", password="anything"
    )
    yield client
    client.close()


def read(client, info):
    """Opens every endpoint, waiting for each schema, before it reads any."""
    streams = [client.do_get(endpoint.ticket) for endpoint in info.endpoints]
    assert all(stream.schema == info.schema for stream in streams)
    chunks = [chunk for stream in streams for chunk in stream]
    assert all(chunk.data is not None for chunk in chunks), "the driver would stop here"
    return pa.Table.from_batches([chunk.data for chunk in chunks], info.schema)


def test_get_info_values_have_the_expected_members(client):
    info = read(client, client.get_sql_info([]))
    union = info["value"].type
    names = dict(zip(union.type_codes, [field.name for field in union], strict=True))
    members = {n.as_py(): names[v.type_code] for n, v in zip(*info.columns, strict=True)}
    wanted = {number: member for member, numbers in INFO_MEMBERS.items() for number in numbers}
    assert {number: members.get(number) for number in wanted} == wanted


@pytest.mark.parametrize("catalog", [None, "%", "aerospike"])
def test_every_listed_column_has_metadata(client, catalog):
    tables = read(client, client.get_tables(True, catalog, db_schema_filter_pattern="test"))
    schemas = [pa.ipc.read_schema(value.as_buffer()) for value in tables["table_schema"]]
    assert len(schemas) >= 3
    assert all(b"ARROW:FLIGHT:SQL:TYPE_NAME" in f.metadata for schema in schemas for f in schema)


def test_type_info_has_its_columns_by_position(client):
    types = read(client, client.get_xdbc_type_info(None))
    assert types.num_columns == 19
    assert types.schema.names[:3] == ["type_name", "data_type", "column_size"]
    assert "varchar" in types[0].to_pylist()


def test_200_endpoints_open_before_any_is_read(client):
    options = FlightSQLCallOptions(headers=[(b"split_number", b"200")])
    info = client.execute("SELECT id FROM test.numbers", options)
    assert len(info.endpoints) == 200
    assert sorted(read(client, info)["id"].to_pylist()) == list(range(NUMBERS))


def test_a_prepared_write_runs_once_as_a_query(client, counters, stored):
    with client.prepare(f"UPDATE test.{counters} SET n = n + 1") as statement:
        assert read(client, statement.execute(None)).to_pylist() == [{"rows": 3}]
    assert stored(counters) == dict.fromkeys([1, 2, 3], (1, 2))
