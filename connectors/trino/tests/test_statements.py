"""Metadata, writes, functions and the pass-through."""

import time

import pytest

from harness.servers import NAMESPACE
from harness.trino import QueryError


def execute(trino, statement):
    trino.rows("CALL system.execute('{}')".format(statement.replace("'", "''")))


def tables(trino):
    return {name for [name] in trino.rows("SHOW TABLES")}


def test_names_in_any_case_are_reachable(trino, put):
    put("Mixed_Case", {1: {"Name": "upper", "name": "lower", 'Odd "one"?': 3}})
    put("MixedXCase", {1: {"other": 1}})
    assert "mixed_case" in tables(trino)
    found = trino.rows('SELECT name, name_2 FROM mixed_case WHERE "odd ""one""?" = 3')
    assert found == [["lower", "upper"]]


def test_tables_that_differ_only_in_case_are_not_confused(trino, put):
    put("Twin", {1: {"n": 1}})
    put("TWIN", {1: {"n": 2}})
    with pytest.raises(QueryError, match="AMBIGUOUS_NAME"):
        trino.rows("SELECT * FROM twin")
    assert trino.value("""SELECT n FROM TABLE(system.query('SELECT n FROM test."TWIN"'))""") == 2


def test_definitions_and_comments_are_listed(trino):
    trino.rows(
        "CREATE TABLE listed (id bigint COMMENT 'it''s the id', tags array(varchar))"
        " COMMENT 'A table'"
    )
    execute(trino, "CREATE VIEW test.listed_view AS SELECT id + 1 AS next FROM test.listed")
    trino.rows("INSERT INTO listed (id) VALUES 1")
    assert trino.rows("SHOW SCHEMAS") == [["information_schema"], ["other"], [NAMESPACE]]
    assert "COMMENT 'A table'" in trino.value("SHOW CREATE TABLE listed")
    assert trino.rows("DESCRIBE listed")[0] == ["id", "bigint", "", "it's the id"]
    assert trino.rows("SELECT * FROM listed_view WHERE next = 2") == [[2]]
    columns = "SELECT column_name FROM information_schema.columns WHERE table_name LIKE 'listed%'"
    assert sorted(trino.rows(columns)) == [["id"], ["next"], ["tags"]]
    with pytest.raises(QueryError, match="TABLE_NOT_FOUND"):
        trino.rows("SELECT * FROM absent")


def test_a_table_is_filled_changed_renamed_and_dropped(trino):
    trino.rows("CREATE TABLE stock (id bigint, n bigint) WITH (primary_key = 'id', ttl = 1000)")
    assert trino.value("INSERT INTO stock VALUES (1, 10), (2, 20), (3, 30)") == 3
    with pytest.raises(QueryError, match="ALREADY_EXISTS"):
        trino.rows("INSERT INTO stock VALUES (1, 11)")
    assert trino.value("UPDATE stock SET n = 0 WHERE id = 2") == 1
    assert trino.value("DELETE FROM stock WHERE n > 20 OR id = 9") == 1
    trino.rows("ALTER TABLE stock RENAME TO kept")
    assert trino.rows("SELECT * FROM kept WHERE __ttl > 0 ORDER BY id") == [[1, 10], [2, 0]]
    trino.rows("TRUNCATE TABLE kept")
    assert trino.rows("SELECT * FROM kept") == []
    trino.rows("DROP TABLE kept")
    assert not {"stock", "kept"} & tables(trino)


def test_a_name_can_be_reused_at_once_on_every_replica(trino):
    for value in ["1", "'one'", "ARRAY[1]"]:
        trino.rows(f"CREATE TABLE reused AS SELECT {value} AS v")
        for _ in range(2):
            trino.rows(f"INSERT INTO reused SELECT {value}")
        assert trino.value(f"SELECT count_if(v = {value}) FROM reused") == 3
        trino.rows("DROP TABLE reused")


def test_a_delete_that_cannot_be_sent_whole_deletes_nothing(trino):
    trino.rows("CREATE TABLE guarded AS SELECT * FROM (VALUES 1, 4) t(n)")
    with pytest.raises(QueryError, match=r"CALL system\.execute"):
        trino.rows("DELETE FROM guarded WHERE n > 0 AND sqrt(n) = 2")
    assert trino.value("SELECT count(*) FROM guarded") == 2


def test_a_copy_lands_in_a_set_of_its_own_name(stack):
    stack.trino.rows("CREATE TABLE copied WITH (primary_key = 'id') AS SELECT 7 AS id, 'x' AS v")
    with stack.cluster.client() as client:
        assert client.get((NAMESPACE, "copied", 7))[2]["v"] == "x"


@pytest.mark.parametrize(
    ("key", "error"),
    [("o_orderkey / (o_orderkey - 59975)", "DIVISION_BY_ZERO"), ("7", "ALREADY_EXISTS")],
)
def test_a_failed_copy_leaves_no_table(trino, key, error):
    before = tables(trino)
    properties = "WITH (primary_key = 'id')" if key == "7" else ""
    with pytest.raises(QueryError, match=error):
        trino.rows(f"CREATE TABLE failed {properties} AS SELECT {key} AS id FROM tpch.tiny.orders")
    # Trino rolls back after it has reported the failure.
    deadline = time.monotonic() + 30
    while (left := tables(trino) - before) and time.monotonic() < deadline:
        assert "failed" not in left
    assert not left


def test_the_gateways_sql_functions_run_in_trino(trino):
    execute(
        trino, "CREATE FUNCTION test.twice(x bigint) RETURNS bigint COMMENT 'Doubles' RETURN x * 2"
    )
    execute(
        trino,
        "CREATE FUNCTION test.Fourfold(x bigint) RETURNS bigint RETURN twice(twice(x))",
    )
    assert (
        trino.value("SELECT sum(aerospike.test.fourfold(r_regionkey)) FROM tpch.tiny.region") == 40
    )
    assert trino.with_header("Path", "aerospike.test").value("SELECT twice(21)") == 42
    listed = [row[0].lower() for row in trino.rows("SHOW FUNCTIONS FROM aerospike.test")]
    assert listed == ["fourfold", "twice"]


def test_any_statement_with_a_result_passes_through(trino, numbers):
    grouped = "SELECT id % 2 AS Odd, count(*) AS n, count(*) AS n FROM test.numbers GROUP BY 1"
    assert trino.rows(f"SELECT n_2 FROM TABLE(system.query('{grouped}')) WHERE odd = 1") == [
        [numbers // 2]
    ]
    plan = trino.rows(
        "SELECT * FROM TABLE(system.query('EXPLAIN SELECT id FROM test.numbers WHERE tens = 10'))"
    )
    assert "numbers_tens" in str(plan)


def test_a_write_does_not_pass_for_a_query(trino):
    trino.rows("CREATE TABLE untouched AS SELECT 1 AS n")
    with pytest.raises(QueryError, match="has no result"):
        trino.rows("SELECT * FROM TABLE(system.query('DELETE FROM test.untouched'))")
    assert trino.value("SELECT count(*) FROM untouched") == 1


def test_a_passed_statement_fails_with_the_gateways_words(trino):
    with pytest.raises(QueryError, match=r"^NOT_FOUND: .*absent"):
        execute(trino, "DELETE FROM test.absent")


def test_a_passed_session_statement_reaches_nobody_else(trino, numbers):
    execute(trino, "SET SESSION sindex_name = 'absent'")
    assert trino.value("SELECT count(*) FROM numbers WHERE id < 5") == 5
