"""What Trino leaves to the gateway. Each test checks the answer, and how little was read for it."""

import pytest

from harness import servers
from harness.trino import QueryError


def rows_read(trino, sql):
    return trino.report(sql)["queryStats"]["physicalInputPositions"]


@pytest.fixture(scope="module")
def people(trino):
    trino.rows("""
        CREATE TABLE people AS SELECT id, name,
            CAST(ROW(city, id) AS row(city varchar, zip integer)) AS home,
            ARRAY[id, 100] AS scores, MAP(ARRAY['k'], ARRAY[id]) AS counts,
            CAST(MAP(ARRAY['city'], ARRAY[city]) AS json) AS doc
        FROM (VALUES (1, 'Ann', 'Lima'), (2, 'Bo_b', 'Pune'), (3, 'Bob', 'Lima'), (4, NULL, NULL))
            t(id, name, city)
    """)
    return trino


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("id BETWEEN 2 AND 3 AND name IS NOT NULL", [2, 3]),
        ("id = 1 OR name = 'Bob'", [1, 3]),
        ("id IN (1, 4) OR name IN ('Bob', 'Cy')", [1, 3, 4]),
        ("NOT (id = 1 OR name LIKE '%ob')", [2]),
        ("name LIKE 'Bo!_%' ESCAPE '!'", [2]),
        ("starts_with(name, 'Bo')", [2, 3]),
        ("home.city = 'Lima'", [1, 3]),
        ("home.zip < id OR home.city IS NULL", [4]),
        ("contains(scores, 2)", [2]),
        ("element_at(counts, 'k') > 3", [4]),
        ("json_extract_scalar(doc, '$.city') = 'Pune'", [2]),
        ("name = 'x'' OR ''a'' = ''a'", []),
    ],
)
def test_a_filter_is_left_wholly_to_the_gateway(people, condition, ids):
    sql = f"SELECT id FROM people WHERE {condition}"
    assert sorted(people.rows(sql)) == [[each] for each in ids]
    assert "Filter" not in people.value(f"EXPLAIN {sql}")


def test_trino_keeps_the_part_of_a_filter_that_cannot_be_sent(people):
    sql = "SELECT id FROM people WHERE id > 1 AND reverse(name) = 'boB'"
    assert people.rows(sql) == [[3]]
    assert rows_read(people, sql) == 3


def test_only_the_columns_and_fields_in_use_are_asked_for(people):
    sql = "SELECT home.city, id + 1 FROM people WHERE name = 'Ann'"
    assert people.rows(sql) == [["Lima", 2]]
    plan = people.value(f"EXPLAIN {sql}")
    asked = plan.split("aerospike:SELECT ")[1].split(" FROM")[0]
    assert sorted(asked.split(", ")) == ['"home"."city"', '"id"']
    assert "SELECT true FROM" in people.value("EXPLAIN SELECT count(*) FROM people")
    assert people.value("SELECT count(*) FROM people") == 4


def test_a_limit_is_sent_and_no_later_filter_slips_under_it(trino, numbers):
    assert len(trino.rows("SELECT id FROM numbers LIMIT 7")) == 7
    assert rows_read(trino, "SELECT id FROM numbers LIMIT 7") == 7
    above = "SELECT id FROM (SELECT id FROM numbers LIMIT 7) WHERE id >= 100"
    assert rows_read(trino, above) == 7


def test_a_join_sends_the_values_of_its_small_side(trino, numbers):
    sql = "SELECT n.id FROM numbers n JOIN tpch.tiny.region r ON n.tens = r.r_regionkey * 1000"
    assert sorted(trino.rows(sql)) == [[0], [100], [200], [300], [400]]
    assert rows_read(trino, sql) == 5 + 5


def test_a_long_list_and_many_ranges_are_sent_exactly(trino, numbers):
    listed = ", ".join(str(each) for each in range(0, 6000, 2))
    assert trino.value(f"SELECT count(*) FROM numbers WHERE id IN ({listed})") == 3000
    ranges = " OR ".join(f"id BETWEEN {low} AND {low + 1}" for low in range(0, 1000, 5))
    assert rows_read(trino, f"SELECT id FROM numbers WHERE {ranges}") == 400


def index_queries(cluster):
    with cluster.client() as client:
        answers = [answer for _, answer in client.info_all("namespace/test").values()]
    pairs = [pair.split("=") for answer in answers for pair in answer.strip().split(";")]
    return sum(int(n) for name, n in pairs if name.startswith("si_query") and "complete" in name)


@pytest.mark.skipif(not servers.has_real_server(), reason="reads the real server's counters")
def test_a_selective_query_uses_the_index(stack, numbers):
    before = index_queries(stack.cluster)
    assert stack.trino.value("SELECT sum(id) FROM numbers WHERE tens BETWEEN 10 AND 40") == 10
    assert index_queries(stack.cluster) > before


def test_sindex_name_reaches_the_gateway_for_the_table_that_it_names(trino, numbers, people):
    join = "SELECT count(*) FROM numbers JOIN people USING (id) WHERE tens < 30"
    assert trino.setting({"aerospike.sindex_name": "numbers:numbers_tens"}).value(join) == 2
    with pytest.raises(QueryError, match="sindex_name is absent"):
        trino.setting({"aerospike.sindex_name": "numbers:absent"}).value(join)


def test_statistics_reach_the_planner(trino, numbers):
    stats = {row[0]: row for row in trino.rows("SHOW STATS FOR numbers")}
    assert stats[None][4] == numbers
    assert stats["id"][2] == pytest.approx(numbers, rel=0.2)
    narrowed = trino.rows("SHOW STATS FOR (SELECT id FROM numbers WHERE id < 2000)")
    assert narrowed[-1][4] == pytest.approx(2000, rel=0.2)
