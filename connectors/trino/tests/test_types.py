"""Every type goes in and comes back unchanged, and filters on it mean what they mean in Trino."""

import pytest

from harness.trino import QueryError


def typed(prefix, *values):
    return [f"{prefix} '{value}'" for value in values]


FLOATS = ["-Infinity", "-1.5", "-0.0", "0.0", "0.1", "3.4e38", "Infinity", "NaN"]
SCALARS = {
    "boolean": ["false", "true"],
    "tinyint": ["-128", "0", "127"],
    "smallint": ["-32768", "1", "32767"],
    "integer": ["-2147483648", "1", "2147483647"],
    "bigint": ["-9223372036854775808", "-1", "0", "9223372036854775807"],
    "real": typed("REAL", *FLOATS),
    "double": typed("DOUBLE", *FLOATS, "4.9e-324"),
    "decimal(5,2)": ["-999.99", "0.01", "10"],
    "decimal(38,10)": typed("DECIMAL", "-" + "9" * 28 + ".0000000001", "0", "18446744073709551616"),
    "varchar": ["''", "'it''s \\ \"a\" -- ? $1 %'", "'a '", "U&'\\0000\\000A'", "'ｚ'", "'📏'"],
    "varbinary": ["X''", "X'00'", "X'7f'", "X'ff00'"],
    "date": typed("DATE", "-0001-01-01", "1582-10-10", "1969-12-31", "9999-12-31"),
    "timestamp(0)": typed("TIMESTAMP", "0001-01-01 00:00:00", "2024-02-29 23:59:59"),
    "timestamp(3)": typed("TIMESTAMP", "1969-12-31 23:59:59.999", "9999-12-31 23:59:59.001"),
    "timestamp(6)": typed("TIMESTAMP", "1969-12-31 23:59:59.999999", "2024-01-01 00:00:00.000001"),
    "timestamp(9)": typed(
        "TIMESTAMP", "1677-09-21 00:12:43.145224193", "2262-01-01 00:00:00.000000001"
    ),
    "timestamp(3) with time zone": typed(
        "TIMESTAMP", "1969-12-31 23:59:59.999 UTC", "2024-06-01 12:00:00 +05:30"
    ),
    "timestamp(9) with time zone": typed(
        "TIMESTAMP",
        "1969-12-31 23:59:59.999999999 UTC",
        "2024-06-01 12:00:00.000000001 America/Lima",
    ),
}
NESTED = {
    "json": typed("JSON", '{"b": [1, 2.5, null], "a": {"é": "x"}}', '"text"', "7", "[]"),
    "array(bigint)": ["ARRAY[]", "ARRAY[1, NULL, 3]"],
    "array(array(varchar))": ["ARRAY[ARRAY['a', NULL], NULL, ARRAY[]]"],
    "array(json)": ["""ARRAY[JSON '{"b": 1, "a": 2}', JSON '"x"', NULL]"""],
    "map(varchar, double)": ["MAP()", "MAP(ARRAY['b', 'a'], ARRAY[1.5, NULL])"],
    "map(bigint, array(date))": ["MAP(ARRAY[7], ARRAY[ARRAY[DATE '2020-01-01']])"],
    'row("Mixed, Case ""$1" varchar, nested row(n decimal(20,1), ok boolean), l array(integer))': [
        "ROW('x', ROW(1.5, true), ARRAY[1])",
        "ROW(NULL, NULL, NULL)",
    ],
    "array(row(jobTitle varchar, at timestamp(3)))": [
        "ARRAY[ROW('a', TIMESTAMP '2020-01-01 00:00:00.5'), NULL]"
    ],
}
VALUES = SCALARS | NESTED
COLUMNS = {kind: f"c{number}" for number, kind in enumerate(VALUES)}
HEIGHT = max(map(len, VALUES.values())) + 1


def source():
    """A row for each sample value, in which the shorter columns are NULL."""
    padded = {kind: [*values, *["NULL"] * HEIGHT] for kind, values in VALUES.items()}
    rows = (
        f"({row}, {', '.join(f'CAST({values[row]} AS {kind})' for kind, values in padded.items())})"
        for row in range(HEIGHT)
    )
    return f"(VALUES {', '.join(rows)}) AS v(id, {', '.join(COLUMNS.values())})"


@pytest.fixture(scope="module")
def samples(trino):
    trino.rows(f"CREATE TABLE samples AS SELECT * FROM {source()}")
    return trino


def test_values_come_back_as_they_went_in(samples):
    differences = ", ".join(
        f"count_if(s.{name} IS DISTINCT FROM v.{name})" for name in COLUMNS.values()
    )
    [[rows, *counts]] = samples.rows(
        f"SELECT count(*), {differences} FROM samples s JOIN {source()} ON s.id = v.id"
    )
    assert rows == HEIGHT
    assert dict(zip(COLUMNS, counts, strict=True)) == dict.fromkeys(COLUMNS, 0)


def test_columns_keep_their_types(samples):
    kinds = ", ".join(f"typeof({name})" for name in COLUMNS.values())
    stored = samples.rows(f"SELECT {kinds} FROM samples LIMIT 1")
    assert stored == samples.rows(f"SELECT {kinds} FROM {source()} LIMIT 1")


@pytest.mark.parametrize("kind", SCALARS)
def test_a_pushed_filter_keeps_the_rows_that_trino_would(samples, kind):
    name = COLUMNS[kind]
    values = [f"CAST({value} AS {kind})" for value in SCALARS[kind]]
    first, middle, last = values[0], values[len(values) // 2 - 1], values[-1]
    tests = [
        f"{name} IN ({', '.join(values)})",
        f"{name} = {middle}",
        f"{name} <> {middle}",
        f"{name} > {middle}",
        f"NOT ({name} >= {last})",
        f"{name} < {middle} OR {name} IS NULL",
        f"{name} >= {last} OR id = 0",
    ]
    # In a select list Trino's IN compares the bits of reals, so NOT IN is judged by its meaning.
    meanings = [*tests, *(f"{name} <> {first} AND {name} <> {other}" for other in (middle, last))]
    tests += [f"{name} NOT IN ({first}, {other})" for other in (middle, last)]
    pushed = " UNION ALL ".join(
        f"SELECT {number}, id FROM samples WHERE {test}" for number, test in enumerate(tests)
    )
    judged = samples.rows(f"SELECT id, {', '.join(meanings)} FROM samples")
    expected = [
        [test, id_] for id_, *kept in judged for test, yes in zip(tests, kept, strict=True) if yes
    ]
    assert sorted([tests[number], id_] for number, id_ in samples.rows(pushed)) == sorted(expected)


def test_types_that_a_table_lacks_become_the_nearest_or_are_refused(trino):
    trino.rows("""
        CREATE TABLE nearest AS SELECT CAST('ab' AS char(2)) AS c, ARRAY['x'] AS a,
            TIMESTAMP '2020-01-01 00:00:00.1' AS t
    """)
    described = [row[1] for row in trino.rows("DESCRIBE nearest")]
    assert described == ["varchar", "array(varchar)", "timestamp(3)"]
    assert trino.rows("SELECT * FROM nearest") == [["ab", ["x"], "2020-01-01 00:00:00.100"]]
    with pytest.raises(QueryError, match="cannot hold the type uuid; cast it"):
        trino.rows("CREATE TABLE refused AS SELECT uuid() AS u")
    with pytest.raises(QueryError, match="between the years 1678 and 2261"):
        trino.rows("CREATE TABLE refused AS SELECT TIMESTAMP '2300-01-01 00:00:00.123456789' AS t")


def test_a_field_may_have_a_reserved_name(trino):
    trino.rows('CREATE TABLE reserved AS SELECT CAST(ROW(1) AS row("order" bigint)) AS r')
    assert trino.value('SELECT r."order" FROM reserved') == 1


def test_json_written_by_an_application_equals_trinos(trino, put):
    put("documents", {1: {"doc": {"zebra": 1, "a": [True, 2.5], 10: "x", 9: "y"}}})
    literal = """JSON '{"10": "x", "9": "y", "a": [true, 2.5], "zebra": 1}'"""
    assert trino.value(f"SELECT doc = {literal} FROM documents") is True


def test_a_computed_null_hides_the_values_beneath_it(trino):
    query = """
        SELECT nullif(r, CAST(ROW(1, ARRAY[1]) AS row(n integer, l array(integer)))),
            nullif(r.l, ARRAY[1]), TIME ''01:02:03.5''
        FROM (SELECT CAST(ROW(n, ARRAY[n]) AS row(n integer, l array(integer))) AS r
              FROM (VALUES 1, 2) t(n))
    """
    assert trino.rows(f"SELECT * FROM TABLE(system.query('{query}'))") == [
        [None, None, "01:02:03.500"],
        [[2, [2]], [2], "01:02:03.500"],
    ]
