"""What another gateway finds after one is killed in the middle of filling a table."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from adbc_driver_flightsql import dbapi

from harness import servers

ENDLESS = """SELECT a AS n FROM UNNEST(sequence(1, 9999)) AS x (a)
    CROSS JOIN UNNEST(sequence(1, 9999)) AS y (b)"""


def run(gateway, sql):
    with gateway.connect() as connection, connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchall()


def kill_during(cluster, sql):
    with (
        ThreadPoolExecutor() as pool,
        servers.start_gateway("--hosts", cluster.seed, "--allow-writes") as victim,
    ):
        statement = pool.submit(run, victim, sql)
        while victim.metric("aeroflight_records_written_total") == 0:
            assert not statement.done(), statement.exception()
            time.sleep(0.05)
        os.kill(victim.pid, signal.SIGKILL)
        assert isinstance(statement.exception(), dbapi.Error)


# The driver cannot close a cursor on a dead server, and says so when the cursor is collected.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_the_old_table_stands_and_a_new_one_does_not_appear():
    with (
        servers.start_cluster() as cluster,
        servers.start_gateway("--hosts", cluster.seed, "--allow-writes") as survivor,
    ):
        run(survivor, "CREATE TABLE test.old AS SELECT 7 AS n")

        kill_during(cluster, f"CREATE OR REPLACE TABLE test.old AS {ENDLESS}")
        kill_during(cluster, f"CREATE TABLE test.new AS {ENDLESS}")

        assert run(survivor, "SELECT n FROM test.old") == [(7,)]
        assert run(survivor, "SHOW TABLES FROM test") == [("old",)]
        with pytest.raises(dbapi.Error, match="does not exist"):
            run(survivor, "SELECT * FROM test.new")
        run(survivor, "CREATE TABLE test.new AS SELECT 8 AS n")
        assert run(survivor, "SELECT n FROM test.new") == [(8,)]
