"""Records Trino's answers in the .slt files of the corpus.

    python3 crates/sql/tests/record.py --url http://127.0.0.1:8080 [--all] [FILE.slt ...]

Trino needs a catalog named `memory`, with `connector.name=memory`. To add a query, append it to a
file on a line of its own, with a blank line before it. Only such new queries are run, unless
`--all` is given.
"""

import argparse
import json
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

CORPUS = Path(__file__).parent / "corpus"
HEADERS = {
    "X-Trino-User": "tester",
    "X-Trino-Catalog": "memory",
    "X-Trino-Schema": "default",
    "X-Trino-Time-Zone": "UTC",
    "X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME",
}
# Marks a query that Trino answers and the gateway must refuse.
REFUSED = "onlyif trino"


class QueryError(Exception):
    """Trino's name for the error that a query met."""


def run(url: str, sql: str) -> tuple[list[str], list[Any]]:
    """Returns the column types and the rows of a query."""
    types: list[str] = []
    rows: list[Any] = []
    request = urllib.request.Request(f"{url}/v1/statement", sql.encode(), HEADERS)
    while True:
        with urllib.request.urlopen(request) as response:
            page = json.load(response)
        if "error" in page:
            raise QueryError(page["error"]["errorName"])
        types = [column["type"] for column in page.get("columns", [])] or types
        rows += page.get("data", [])
        if "nextUri" not in page:
            return types, rows
        request = urllib.request.Request(page["nextUri"], headers=HEADERS)


def is_ordered(sql: str) -> bool:
    """Says whether a query has an ORDER BY outside all parentheses."""
    outer, count = sql, 1
    while count:
        outer, count = re.subn(r"\([^()]*\)", "", outer)
    return "ORDER BY" in outer.upper()


def record(url: str, block: str, again: bool) -> str:
    """Returns a block of an .slt file with Trino's answer in it."""
    lines = block.split("\n----")[0].split("\n")
    is_recorded = any(line.startswith("query ") for line in lines)
    sql = "\n".join(line for line in lines if not line.startswith(("#", "query ", REFUSED)))
    if not sql or (is_recorded and not again):
        return block
    try:
        types, rows = run(url, sql)
    except QueryError as error:
        return f"# {error}\nquery error\n{sql}"
    answer = [json.dumps(row, separators=(",", ":")) for row in rows]
    header = "query T nosort" if is_ordered(sql) else "query T rowsort"
    marks = [REFUSED] if REFUSED in lines else []
    body = answer if is_ordered(sql) else sorted(answer)
    return "\n".join([*marks, header, sql, "----", f"({'; '.join(types)})", *body])


def create_tables(url: str) -> None:
    """Creates the tables that the corpus reads."""
    for statement in (CORPUS / "tables.sql").read_text(encoding="utf-8").split(";\n"):
        if name := re.search(r"CREATE TABLE (\w+)", statement):
            run(url, f"DROP TABLE IF EXISTS {name[1]}")
            run(url, statement)


def main() -> None:
    """Rewrites each file in place."""
    parser = argparse.ArgumentParser(description="Records Trino's answers.")
    parser.add_argument("--url", required=True, help="where Trino listens")
    parser.add_argument("--all", action="store_true", help="record old queries again too")
    parser.add_argument("files", nargs="*", type=Path, default=sorted(CORPUS.glob("*.slt")))
    options = parser.parse_args()
    create_tables(options.url)
    with ThreadPoolExecutor(4) as pool:
        for path in options.files:
            blocks = re.split(r"\n{2,}", path.read_text(encoding="utf-8").strip())
            answers = pool.map(lambda block: record(options.url, block, options.all), blocks)
            path.write_text("\n\n".join(answers) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
