"""The `sql` and `load` commands against a running gateway, as a script and on a terminal."""

import json
import os
import pty
import select
import signal
import subprocess
import time

import pyarrow
import pytest
from pyarrow import parquet

from harness import certificates, paths, servers

ENDLESS = "SELECT a.n FROM {0} a(n), {0} b(n), {0} c(n)".format("UNNEST(sequence(1, 5000))")


def command(gateway, verb, *arguments):
    return [paths.binaries() / "aeroflight", verb, "--url", gateway.url, *map(str, arguments)]


def run(gateway, verb, *arguments, script="", **variables):
    line, environment = command(gateway, verb, *arguments), os.environ | variables
    return subprocess.run(line, input=script, env=environment, capture_output=True, text=True)


def succeed(*arguments, **options):
    result = run(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def wait_until(is_so):
    deadline = time.monotonic() + 120
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_script_keeps_its_session_and_stops_at_the_first_error(gateway, counters):
    script = f"""\ufeffUSE test;\r
        SET SESSION split_number = 5;
        SELECT id, ';' AS "a;b" FROM {counters}; -- from five endpoints
        SELECT nope FROM {counters};
        DELETE FROM {counters};"""
    result = run(gateway, "sql", "--format", "csv", script=script)
    assert sorted(result.stdout.splitlines()) == ["1,;", "2,;", "3,;", "id,a;b"]
    assert result.returncode == 1
    assert result.stderr.startswith("error: in the statement at line 4: ")
    count = succeed(gateway, "sql", "--schema", "test", f"SELECT count(*) AS n FROM {counters}")
    assert count == "n\n-\n3\n"


def test_a_misspelt_session_option_is_an_error(gateway):
    result = run(gateway, "sql", "--session", "splitnumber=2", "SELECT 1")
    assert (result.returncode, result.stdout) == (1, "")
    assert "splitnumber" in result.stderr


def test_a_closed_pipe_ends_the_command_quietly(gateway):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command(gateway, "sql", ENDLESS), **pipes) as process:
        assert process.stdout.readline().strip() == b"n"
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")


def test_a_failed_or_interrupted_export_leaves_the_old_file_alone(gateway, tmp_path):
    output = tmp_path / "result.csv"
    output.write_text("old")
    failing = "SELECT 1 / (n - 900) FROM UNNEST(sequence(1, 1000)) t(n)"
    assert run(gateway, "sql", "--output", output, failing).returncode == 1
    with subprocess.Popen(command(gateway, "sql", "--output", output, ENDLESS)) as process:
        wait_until(lambda: any(draft.stat().st_size for draft in tmp_path.glob(".*")))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("result.csv", "old")]


def test_logging_in_over_tls(secured):
    def attempt(password, *options):
        login = ["--user", secured.user, *options]
        return run(secured.gateway, "sql", *login, "SELECT 1", AEROFLIGHT_PASSWORD=password)

    trust = ["--tls-ca", secured.identity.certificate]
    assert attempt(secured.password, *trust).returncode == 0
    assert attempt("wrong", *trust).returncode == 1
    assert "--tls-ca" in attempt(secured.password).stderr


def test_mutual_tls(source, tmp_path):
    (tmp_path / "client").mkdir()
    server, client = map(certificates.self_signed, [tmp_path, tmp_path / "client"])
    demand = ["--tls-client-ca", client.certificate]
    with servers.start_gateway(*source, *server.serve_options, *demand) as gateway:
        arguments = ["sql", "--tls-ca", server.certificate, "SELECT 1"]
        assert "--tls-cert" in run(gateway, *arguments).stderr
        succeed(gateway, *arguments, "--tls-cert", client.certificate, "--tls-key", client.key)


def test_on_a_terminal_ctrl_c_cancels_the_query_and_passwords_are_not_kept(gateway, tmp_path):
    history = tmp_path / "history"
    environment = os.environ | {"AEROFLIGHT_HISTORY": str(history), "TERM": "xterm"}
    controller, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)

    def expect(*texts):
        seen = b""
        for text in texts:
            while text.encode() not in seen:
                assert select.select([controller], [], [], 120)[0], seen
                seen += os.read(controller, 1 << 16)
            seen = seen.split(text.encode(), 1)[1]

    def enter(line, *texts):
        os.write(controller, f"{line}\r".encode())
        expect(*texts)

    line = command(gateway, "sql")
    with subprocess.Popen(line, env=environment, start_new_session=True, **streams) as process:
        try:
            expect("aeroflight> ")
            enter("SET SESSION client_policy_password = 'hunter2';", "OK", "aeroflight> ")
            enter("RESET SESSION client_policy_password;", "OK", "aeroflight> ")
            enter(f"{ENDLESS};", "rows/s")
            process.send_signal(signal.SIGINT)
            expect("cancelled", "aeroflight> ")
            enter("SELECT 40", "-> ")
            enter("+ 2;", "42", "1 row in", "aeroflight> ")
            enter("quit")
            assert process.wait(120) == 0
        finally:
            process.kill()
    assert "SELECT 40\\n+ 2;" in history.read_text()
    assert "hunter2" not in history.read_text()


@pytest.mark.parametrize("extension", ["csv", "json", "parquet"])
def test_an_export_loads_back_unchanged(gateway, rows, table, tmp_path, extension):
    rows(f"""CREATE TABLE test.{table} (id bigint PRIMARY KEY, text varchar, price decimal(9, 2),
        ratio double, seen timestamp(6), bytes varbinary, doc json, counts map(bigint, bigint),
        jobs array(row(name varchar, since date)))""")
    rows(f"""INSERT INTO test.{table} VALUES (1, '007, "東京"' || chr(10), 0.10, nan(),
        TIMESTAMP '1969-12-31 23:59:59.000001', X'00ff', JSON '{{"a": [1, null]}}',
        MAP(ARRAY[1], ARRAY[2]), ARRAY[ROW('x', DATE '2024-02-29')])""")
    rows(f"INSERT INTO test.{table} (id) VALUES (2)")
    query, file = f"SELECT * FROM test.{table} ORDER BY id", tmp_path / f"export.{extension}"
    before = repr(rows(query))
    succeed(gateway, "sql", "--output", file, query)
    rows(f"DELETE FROM test.{table}")
    succeed(gateway, "load", file, f"test.{table}", "--mode", "append")
    assert repr(rows(query)) == before


def test_the_modes_of_load(gateway, rows, table, tmp_path):
    def load(mode, *objects):
        file = tmp_path / "rows.jsonl"
        file.write_text("\n".join(map(json.dumps, objects)))
        return run(gateway, "load", file, f"test.{table}", "--mode", mode, "--key", "id")

    def contents():
        return rows(f"SELECT * FROM test.{table} ORDER BY id")

    assert "does not exist" in load("append", {"id": 1}).stderr
    assert "Loaded 1 row" in load("create_append", {"id": 1, "v": [1]}).stderr
    assert "already exists" in load("create", {"id": 2}).stderr
    assert load("create_append", {"id": 2, "v": "a"}).returncode == 0
    assert contents() == [(1, "[1]"), (2, '"a"')]
    assert load("replace", {"id": "x"}).returncode == 0
    assert contents() == [("x",)]


def test_a_bad_value_late_in_a_file_appends_nothing(gateway, rows, counters):
    lines = "".join(f"{key},1\n" for key in range(10, 20_000))
    arguments = ["-", f"test.{counters}", "--format", "csv", "--mode", "append"]
    result = run(gateway, "load", *arguments, script=f"id,n\n{lines}5,many\n")
    assert "line 19992, column n: 'many' does not fit the type bigint" in result.stderr
    assert rows(f"SELECT count(*) FROM test.{counters}") == [(3,)]


def test_a_file_that_breaks_during_the_upload_replaces_nothing(gateway, rows, table, tmp_path):
    file = tmp_path / "damaged.parquet"
    parquet.write_table(pyarrow.table({"n": range(9000)}), file, row_group_size=8500)
    second = parquet.read_metadata(file).row_group(1).column(0)
    with file.open("r+b") as damaged:
        damaged.seek(second.dictionary_page_offset)
        damaged.write(b"\xff" * 64)
    rows(f"CREATE TABLE test.{table} AS SELECT 1 AS n")
    assert run(gateway, "load", file, f"test.{table}", "--mode", "replace").returncode == 1
    assert rows(f"SELECT n FROM test.{table}") == [(1,)]
