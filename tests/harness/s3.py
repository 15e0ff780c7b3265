"""A throwaway S3 server on loopback: SeaweedFS."""

import base64
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyarrow import fs

from harness import paths

BUCKET = "lake"
ACCESS_KEY = "test-access-key"
SECRET_KEY = "test-secret-key"
REGION = "us-east-1"
START_SECONDS = 120


@dataclass(frozen=True)
class S3:
    """A running server with one empty bucket, which needs the keys above."""

    endpoint: str
    filer: str
    files: Any
    """A pyarrow file system."""

    @property
    def variables(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        }

    def unfinished_uploads(self, folder: str) -> int:
        """Counts the multipart uploads into a folder that are neither completed nor aborted."""
        url = f"{self.filer}/buckets/{BUCKET}/.uploads/?limit=10000"
        request = urllib.request.Request(url, headers={"Accept": "application/json"})
        try:
            with urllib.request.urlopen(request) as response:
                uploads = json.load(response)["Entries"] or []
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
            return 0
        if not all(upload["Extended"] for upload in uploads):
            raise RuntimeError("a part arrived after its upload had been aborted")
        keys = [base64.b64decode(upload["Extended"]["key"]).decode() for upload in uploads]
        return sum(folder in key.split("/") for key in keys)


@contextmanager
def start_s3() -> Iterator[S3]:
    """Runs `weed`, from PATH or from where `make test-lake` installs it."""
    program = shutil.which("weed") or paths.CACHE / "seaweedfs" / "bin" / "weed"
    services = ["master", "volume", "filer", "s3"]
    names = [f"{service}.{kind}" for service in services for kind in ["port", "port.grpc"]]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identities = {"identities": [{"name": "test", "credentials": keys, "actions": ["Admin"]}]}
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        (home / "s3.json").write_text(json.dumps(identities))
        options = ports | {
            "dir": home,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
            "filer.localSocket": home / "filer.sock",
            "s3": "true",
            "s3.config": home / "s3.json",
            "s3.localSocket": home / "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [str(program), "server", *(f"-{name}={value}" for name, value in options.items())]
        with (
            (home / "log").open("w") as log,
            subprocess.Popen(command, cwd=home, stdout=log, stderr=log, env={}) as process,
        ):
            try:
                endpoint = f"http://127.0.0.1:{ports['s3.port']}"
                server = S3(endpoint, f"http://127.0.0.1:{ports['filer.port']}", _client(endpoint))
                _create_bucket(server, process, home / "log")
                yield server
            finally:
                process.kill()


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def _client(endpoint: str) -> Any:
    # Even when it is given keys, AWS's library asks the instance metadata service for a region.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        access_key=ACCESS_KEY,
        secret_key=SECRET_KEY,
        region=REGION,
        allow_bucket_creation=True,
        request_timeout=60,
    )


def _create_bucket(server: S3, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while True:
        try:
            server.files.create_dir(BUCKET)
            return
        except OSError as error:
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"weed did not start:\n{log.read_text()[-5000:]}") from error
            time.sleep(0.2)
