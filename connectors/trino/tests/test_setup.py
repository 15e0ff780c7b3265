"""Catalog properties, TLS, logins and JVM flags."""

import subprocess

import pytest

from harness import certificates, paths, servers
from harness.trino import OPEN_NIO, QUICK_START, QueryError, start_trino

PASSWORD = "pässword: 1"
URL = "grpc://127.0.0.1:1"


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ({"user": "ann"}, "aeroflight.url is required"),
        ({"url": "gateway:50051"}, "must be grpc://HOST:PORT"),
        ({"url": "grpc://ann:secret@127.0.0.1:1"}, "must be grpc://HOST:PORT"),
        ({"url": f"{URL},grpc+tls://127.0.0.1:1"}, "mixes grpc://"),
        ({"url": URL, "usr": "ann"}, "There is no property aeroflight.usr"),
        ({"url": URL, "user": "ann"}, "aeroflight.password must be set together"),
        ({"url": URL, "tls__trusted_certificates": "ca.pem"}, "has no effect unless"),
        ({"url": URL, "split_number": 0}, "from 1 to 4096"),
    ],
)
def test_a_bad_property_is_refused_by_name(stack, properties, message):
    with pytest.raises(QueryError, match=message) as refusal:
        stack.add_catalog(**properties)
    assert "secret" not in str(refusal.value)


def test_the_closed_connectors_properties_are_sent_to_the_gateway(trino):
    with pytest.raises(QueryError, match="aeroflight serve --catalog"):
        trino.rows("""CREATE CATALOG old USING aeroflight WITH ("aerospike.hostlist" = 'a:3000')""")


def test_a_password_over_tls_lets_trino_read_and_write(stack, start_replica, tmp_path):
    identity, users = certificates.self_signed(tmp_path), tmp_path / "users"
    add = [paths.binaries() / "aeroflight", "user", "add", "trino", "--password-file", users]
    subprocess.run(add, input=PASSWORD.encode(), check=True)
    with start_replica(*identity.serve_options, "--password-file", users) as gateway:
        trusting = {"url": gateway.url, "tls__trusted_certificates": identity.certificate}
        trino = stack.add_catalog(**trusting, user="trino", password=PASSWORD)
        trino.rows("CREATE TABLE over_tls AS SELECT 1 AS n")
        assert trino.rows("SELECT * FROM over_tls") == [[1]]
        with pytest.raises(QueryError, match=r"PERMISSION_DENIED.*wrong user or password"):
            stack.add_catalog(**trusting, user="trino", password="other").rows("TABLE over_tls")
        with pytest.raises(QueryError, match="certification path"):
            stack.add_catalog(url=gateway.url, user="trino", password=PASSWORD).rows(
                "TABLE over_tls"
            )


def test_a_client_certificate_logs_in(stack, start_replica, tmp_path):
    server, client = certificates.self_signed(tmp_path), certificates.self_signed(tmp_path, "trino")
    with start_replica(*server.serve_options, "--tls-client-ca", client.certificate) as gateway:
        trino = stack.add_catalog(
            url=gateway.url,
            tls__trusted_certificates=server.certificate,
            tls__client_certificate=client.certificate,
            tls__client_key=client.key,
        )
        assert trino.value("SELECT * FROM TABLE(system.query('SELECT current_user'))") == "trino"


def test_the_aerospike_login_travels_as_a_session_property_or_a_credential(trino):
    shown = "SELECT value FROM TABLE(system.query('SHOW SESSION')) WHERE name LIKE 'client_policy%'"
    login = {"client_policy_user": "ann", "client_policy_password": "secret"}
    by_property = trino.setting({f"aerospike.{name}": value for name, value in login.items()})
    for session in by_property, trino.setting(login, "Extra-Credential"):
        assert session.rows(shown) == [["ann"], ["********"]]
    assert "secret" not in str(by_property.rows("SHOW SESSION"))
    with pytest.raises(QueryError, match="only printable ASCII"):
        trino.setting({"aerospike.client_policy_password": PASSWORD}).rows(shown)


def test_one_of_several_clusters_must_be_named(stack, tmp_path):
    files = []
    for name in "east", "west":
        (tmp_path / f"{name}.properties").write_text(f"aerospike.hostlist={stack.cluster.seed}")
        files += ["--catalog", tmp_path / f"{name}.properties"]
    with servers.start_gateway(*files) as gateway:
        west = stack.add_catalog(url=gateway.url, catalog="west")
        assert west.value("SELECT * FROM TABLE(system.query('SELECT current_catalog'))") == "west"
        with pytest.raises(QueryError, match="--allow-writes"):
            west.rows("CREATE TABLE read_only (n bigint)")
        with pytest.raises(QueryError, match=r"Set aeroflight.catalog to one of \[east, west\]"):
            stack.add_catalog(url=gateway.url).rows("TABLE anything")


def test_a_missing_jvm_flag_stops_the_start_with_the_line_to_add(plugin):
    catalogs = {"aerospike": {"connector.name": "aeroflight", "aeroflight.url": URL}}
    with (
        pytest.raises(RuntimeError, match=f"on every node: {OPEN_NIO}"),
        start_trino(catalogs, jvm=QUICK_START),
    ):
        pass
