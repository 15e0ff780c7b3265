"""Queries that ask the server for less, on a set of 16 bins."""

import random
from collections.abc import Iterator

from benchmark.bench import Bench, Table, start_server
from benchmark.queries import Client, connect
from benchmark.results import Result
from benchmark.timing import median_of, race


def run(bench: Bench) -> Iterator[Result]:
    with start_server() as server:
        server.enable_set_index("picks")
        picks = server.load("narrow", min(1000, bench.records), "picks")
        table = server.load("wide", bench.records * 2)
        size = table.records
        server.create_integer_index(table.name, "c0")
        with connect(server) as client:
            # c0 is ten times the id.
            count = client.answer("SELECT count(*) FROM wide", [(size,)])
            total = client.answer("SELECT sum(c0) FROM wide", [(10 * sum(range(size)),)])
            join = "SELECT w.*, p.name FROM picks p JOIN wide w ON w.id = p.id"
            between = "SELECT * FROM wide WHERE c0 BETWEEN 1000 AND 5000"
            one_key = client.rows("SELECT * FROM wide WHERE id = 77", 1)
            cases = {
                "count(*)": (count, 2.5),
                "sum of one column": (total, 1.5),
                "One key": (median_of(one_key), 300),
                "Index range of 401 rows": (median_of(client.rows(between, 401)), 100),
                "LIMIT 100": (median_of(client.rows("SELECT * FROM wide LIMIT 100", 100)), 50),
                "Join of 1,000 keys": (median_of(client.rows(join, picks.records)), 20),
            }
            field = [server.drain(table), *(query for query, _ in cases.values())]
            drain, *timings = race(field, bench.repeats)
            for (case, (_, faster)), timing in zip(cases.items(), timings, strict=True):
                yield Result(case, size, timing.seconds, drain.seconds, faster=faster)
            nothing = client.answer("SELECT 1", [(1,)])
            key, floor = race([one_key, nothing], bench.repeats * 40)
            yield Result("One key", size, key.seconds, floor.seconds, "SELECT 1", at_most=1.5)
            yield long_in_list(bench, client, table)


def long_in_list(bench: Bench, client: Client, table: Table) -> Result:
    """Ten times the keys may take ten times as long to plan, and half as much again as noise."""
    plans = []
    for keys in table.records // 200, table.records // 20:
        chosen = random.Random(1).sample(range(table.records), keys)
        sql = f"SELECT count(*) FROM wide WHERE id IN ({', '.join(map(str, chosen))})"
        client.answer(sql, [(keys,)])()
        plans.append(client.query(f"EXPLAIN {sql}", lambda _: None))
    short, long = race(plans, bench.repeats)
    case = f"Planning IN of {keys:,} keys"
    return Result(case, table.records, long.seconds, short.seconds, "a tenth of them", at_most=15)
