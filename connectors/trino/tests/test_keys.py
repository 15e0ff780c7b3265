"""Equality on `__key` finds records that do not store their key, or fails. It never misses them."""

import pytest

from harness.trino import QueryError


@pytest.fixture(scope="module")
def unkeyed(trino, put):
    put("unkeyed", {key: {"n": key * 10} for key in range(1, 8)})
    define = "CREATE TABLE test.unkeyed (__key bigint, n bigint) WITH (set = ''unkeyed'')"
    trino.rows(f"CALL system.execute('{define}')")
    return trino


@pytest.mark.parametrize(
    ("condition", "keys"),
    [
        ("__key = 7", [7]),
        ("__key IN (1, 5)", [1, 5]),
        ("__key IN (1, 2, 3)", [1, 2, 3]),
        ("__key <> 4", [1, 2, 3, 5, 6, 7]),
        ("__key NOT IN (2, 3, 4)", [1, 5, 6, 7]),
        ("__key = 1 OR n = 60", [1, 6]),
        ("__key IN (1, 3) OR n = 60", [1, 3, 6]),
        ("__key IN (1, 2, 3) OR (__key = 6 AND n > 0)", [1, 2, 3, 6]),
        ("__key IN (SELECT r_regionkey FROM tpch.tiny.region)", [1, 2, 3, 4]),
    ],
)
def test_equality_finds_keys_that_are_not_stored(unkeyed, condition, keys):
    found = unkeyed.rows(f"SELECT n FROM unkeyed WHERE {condition} ORDER BY n")
    assert found == [[key * 10] for key in keys]


def test_a_key_shows_where_it_was_asked_for(unkeyed):
    assert unkeyed.rows("SELECT __key, n FROM unkeyed WHERE __key = 7") == [[7, 70]]
    assert unkeyed.rows("SELECT __key, n FROM unkeyed WHERE n = 70") == [[None, 70]]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT n FROM unkeyed WHERE __key = 1 OR sqrt(n) > 8",
        "SELECT n FROM unkeyed WHERE __key IN (1, 2, 3) OR n = 60",
        "SELECT n FROM unkeyed WHERE __key NOT IN (2, 3, 4, 5) OR n = 30",
        "SELECT n FROM unkeyed JOIN tpch.tiny.region ON __key = r_regionkey",
        "SELECT n FROM unkeyed JOIN tpch.tiny.orders ON __key = o_orderkey",
        "SELECT n FROM tpch.tiny.orders LEFT JOIN unkeyed ON __key = o_orderkey"
        " WHERE o_orderkey < 4",
        "SELECT o_orderkey AS n FROM tpch.tiny.orders"
        " WHERE o_orderkey IN (SELECT __key FROM unkeyed)",
        "SELECT n FROM unkeyed"
        " WHERE NOT EXISTS (SELECT 1 FROM tpch.tiny.region WHERE __key = r_regionkey)",
        "SELECT n FROM tpch.tiny.region JOIN tpch.tiny.nation ON r_regionkey = n_regionkey"
        " JOIN unkeyed ON __key = n_nationkey",
    ],
)
def test_a_comparison_left_to_trino_is_right_or_refused(unkeyed, sql):
    expected = unkeyed.rows(f"{sql.replace('__key', '(n / 10)')} ORDER BY n")
    try:
        found = unkeyed.rows(f"{sql} ORDER BY n")
    except QueryError as error:
        found = str(error)
    assert found == expected or "do not store their key" in found


def test_stored_keys_may_be_compared_anywhere(trino):
    trino.rows("CREATE TABLE keyed AS SELECT r_regionkey AS __key, 1 AS n FROM tpch.tiny.region")
    join = "SELECT count(*) FROM tpch.tiny.nation LEFT JOIN keyed ON __key = n_nationkey"
    assert trino.value(f"{join} WHERE n_nationkey < 4 AND n = 1") == 4
    assert trino.value("SELECT count(*) FROM keyed WHERE __key IN (1, 2, 3) OR n = 0") == 3


def test_record_columns_are_hidden_and_selectable(trino, put):
    put("plain", {"a": {"n": 1}})
    assert trino.rows("SELECT * FROM plain") == [[1]]
    asked = "SELECT __key, length(__digest), __generation, __record FROM plain WHERE __key = 'a'"
    assert trino.rows(asked) == [["a", 20, 1, '{"n":1}']]
