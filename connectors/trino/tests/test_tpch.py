"""TPC-H through the connector gives what Trino's own tpch catalog gives."""

import json
import subprocess

import pytest

from harness import paths

KEYS = {
    "customer": "c_custkey",
    "lineitem": None,
    "nation": "n_nationkey",
    "orders": "o_orderkey",
    "part": "p_partkey",
    "partsupp": None,
    "region": "r_regionkey",
    "supplier": "s_suppkey",
}
# At this scale the specification's values for the seventeenth query select no part.
OTHER_PARTS = {"Brand#23": "Brand#12", "MED BOX": "MED BAG"}


@pytest.fixture(scope="module")
def queries(tmp_path_factory):
    command = [paths.binaries() / "aeroflight-bench", "tpch", tmp_path_factory.mktemp("t"), "0.001"]
    texts = json.loads(subprocess.check_output(command))["queries"]
    for old, new in OTHER_PARTS.items():
        texts[16] = texts[16].replace(old, new)
    return [text.strip().removesuffix(";") for text in texts]


@pytest.fixture(scope="module")
def loaded(trino):
    for table, key in KEYS.items():
        properties = f"WITH (primary_key = '{key}')" if key else ""
        trino.rows(f"CREATE TABLE other.{table} {properties} AS SELECT * FROM tpch.tiny.{table}")
    return trino.using("aerospike", "other").setting({"aerospike.split_number": 4})


@pytest.mark.parametrize("table", KEYS)
def test_each_table_is_copied_whole(loaded, table):
    columns = ", ".join(row[0] for row in loaded.rows(f"DESCRIBE {table}"))
    summary = f"SELECT count(*), checksum(ROW({columns})) FROM {table}"
    assert loaded.rows(summary) == loaded.using("tpch", "tiny").rows(summary)


@pytest.mark.parametrize("number", range(1, 23))
def test_each_query_has_the_same_answer(loaded, queries, number):
    expected = loaded.using("tpch", "tiny").rows(queries[number - 1])
    assert expected not in ([], [[None]])
    assert loaded.rows(queries[number - 1]) == expected
