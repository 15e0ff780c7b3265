"""Splits spread over replicas, stop when Trino does, and never end short."""

import os
import signal
import time

import pytest

from harness.trino import QueryError

RECORDS = "aeroflight_records_received_total"
RUNNING = "aeroflight_queries_running"
# Each stream lasts for seconds, and sends several batches on the way.
SLOW = ["--property", "aerospike.scanpolicy.recordsPerSecond=2000"]


def test_each_endpoint_is_a_split_and_both_replicas_and_nodes_serve(stack, numbers):
    before = [replica.metric(RECORDS) for replica in stack.replicas]
    session = stack.trino.setting({"aerospike.split_number": 16})
    report = session.report("SELECT max(text) FROM numbers")
    scans = [
        each for each in report["queryStats"]["operatorSummaries"] if "Scan" in each["operatorType"]
    ]
    assert [(scan["totalDrivers"], scan["outputPositions"]) for scan in scans] == [(16, numbers)]
    for replica, earlier in zip(stack.replicas, before, strict=True):
        assert replica.metric(RECORDS) - earlier > numbers / 4
    busy = f"""
        SELECT count(DISTINCT node_id) FROM system.runtime.tasks
        WHERE query_id = '{report["queryId"]}' AND physical_input_bytes > 0
    """
    assert session.value(busy) == 2


def test_killing_a_replica_mid_query_never_gives_fewer_rows(stack, start_replica, numbers):
    with start_replica(*SLOW) as doomed, start_replica(*SLOW) as survivor:
        trino = stack.add_catalog(url=f"{doomed.url},{survivor.url}", split_number=4)
        rows = iter(trino.start("SELECT id, text FROM numbers"))
        ids = [next(rows)[0]]
        assert doomed.metric(RUNNING) > 0
        os.kill(doomed.pid, signal.SIGKILL)
        try:
            outcome = sorted(ids + [row[0] for row in rows])
        except QueryError as error:
            outcome = str(error).split(":")[0]
        assert outcome in ("AEROFLIGHT_UNAVAILABLE", list(range(numbers)))

        # The survivor now plans, reads and writes for both.
        assert (
            trino.value("CREATE TABLE survived AS SELECT id FROM numbers WHERE tens < 1000") == 100
        )
        assert trino.value("SELECT count(*) FROM survived") == 100
    with pytest.raises(QueryError, match=r"AEROFLIGHT_UNAVAILABLE.*Connection refused"):
        trino.rows("SELECT * FROM numbers")


def test_cancelling_a_query_stops_the_gateways_scan(stack, start_replica, numbers):
    with start_replica(*SLOW) as replica:
        query = stack.add_catalog(url=replica.url).start("SELECT text FROM numbers")
        next(iter(query))
        assert replica.metric(RUNNING) > 0
        query.cancel()
        while replica.metric(RUNNING) > 0:
            time.sleep(0.1)
        # The sample for statistics read at most half of the table.
        assert replica.metric(RECORDS) < numbers * 1.4
