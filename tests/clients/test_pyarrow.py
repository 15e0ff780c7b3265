"""Plain Flight, as pyarrow.flight speaks it."""

import pyarrow as pa
import pytest
from dataset import NUMBERS, PEOPLE_COLUMNS, TYPES
from pyarrow import flight
from pyarrow.flight import FlightDescriptor


@pytest.fixture
def client(gateway):
    with flight.connect(gateway.url) as client:
        yield client


def read(client, descriptor, options=None):
    info = client.get_flight_info(descriptor, options)
    parts = [client.do_get(endpoint.ticket, options).read_all() for endpoint in info.endpoints]
    assert all(part.schema.equals(info.schema, check_metadata=True) for part in parts)
    return parts


def test_sql_text_is_a_command(client):
    [result] = read(client, FlightDescriptor.for_command("SELECT * FROM test.types WHERE id = 1"))
    result.validate(full=True)
    assert result.to_pylist() == [{name: column[3] for name, column in TYPES.items()}]


@pytest.mark.parametrize("path", [("test", "numbers"), ("aerospike", "test", "numbers")])
def test_a_path_reads_a_whole_table_from_one_endpoint(client, path):
    [result] = read(client, FlightDescriptor.for_path(*path))
    assert sorted(result["id"].to_pylist()) == list(range(NUMBERS))


def test_listed_flights_can_be_read(client):
    listed = {tuple(info.descriptor.path[-2:]): info for info in client.list_flights()}
    [result] = read(client, listed[b"test", b"people"].descriptor)
    assert result.num_rows == 4


def test_get_schema_describes_a_path(client):
    schema = client.get_schema(FlightDescriptor.for_path("test", "people")).schema
    assert schema.names == list(PEOPLE_COLUMNS)


def test_a_header_splits_a_scan_but_never_an_ordered_result(client):
    options = flight.FlightCallOptions(headers=[(b"split_number", b"8")])
    scan = "SELECT id FROM test.numbers"
    parts = read(client, FlightDescriptor.for_command(scan), options)
    [ordered] = read(client, FlightDescriptor.for_command(f"{scan} ORDER BY id"), options)
    assert len(parts) == 8
    assert pa.concat_tables(parts).sort_by("id") == ordered


def test_an_unknown_table_is_named(client):
    with pytest.raises(pa.ArrowKeyError, match="nowhere"):
        client.get_flight_info(FlightDescriptor.for_path("test", "nowhere"))


def test_a_login_gives_a_token_for_later_calls(secured):
    people = FlightDescriptor.for_path("test", "people")
    trusted = secured.identity.certificate.read_bytes()
    with flight.connect(secured.gateway.url, tls_root_certs=trusted) as client:
        with pytest.raises(flight.FlightUnauthenticatedError):
            client.get_flight_info(people)
        token = client.authenticate_basic_token(secured.user, secured.password)
        [result] = read(client, people, flight.FlightCallOptions(headers=[token]))
    assert result.num_rows == 4
