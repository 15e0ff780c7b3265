"""Runs each recipe of docs/clients.md against the demo."""

import os
import re
import subprocess
import sys

import pytest

from harness import java, paths, servers

PAGE = (paths.CHECKOUT / "docs" / "clients.md").read_text()
RECIPES = {
    section.splitlines()[0]: block.groups()
    for section in PAGE.split("\n## ")
    if (block := re.search(r"```(\w+)\n(.*?)```", section, re.DOTALL))
}


@pytest.fixture(scope="module")
def demo():
    with servers.start_gateway(command="demo") as gateway:
        yield gateway


@pytest.mark.parametrize("client", RECIPES)
def test_recipe_prints_a_result(demo, tmp_path, client):
    language, code = RECIPES[client]
    code = code.replace("50051", str(demo.port))
    if client == "ODBC":
        driver = os.environ.get("FLIGHT_SQL_ODBC_DRIVER") or pytest.skip("no ODBC driver is named")
        code = code.replace("{Apache Arrow Flight SQL ODBC Driver}", driver)
    if language == "java":
        jars = java.jars(f"{java.FLIGHT_DRIVER}:{java.FLIGHT_DRIVER_VERSION}")
        command, source = java.command(jars), tmp_path / "Example.java"
    else:
        command, source = [sys.executable], tmp_path / "example.py"
    source.write_text(code)
    assert "firstName" in subprocess.check_output([*command, source], text=True, timeout=120)
