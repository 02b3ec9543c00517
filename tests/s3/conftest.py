"""A real S3 server. These tests run only where loopback is the whole network.

tests/storage/test_on_s3.py starts them there, so that no client can look anywhere else.
"""

import os
import socket
import subprocess
import time
import urllib.request
import uuid
from contextlib import suppress

import pytest

ENDPOINT = "http://127.0.0.1:9000"
KEYS = "made-up-key", "made-up-secret"

if "PATCHSPARK_MINIO" not in os.environ or [name for _, name in socket.if_nameindex()] != ["lo"]:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session", autouse=True)
def server(tmp_path_factory):
    for name in [name for name in os.environ if name.startswith("AWS_") or "proxy" in name.lower()]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=ENDPOINT,
        AWS_ALLOW_HTTP="true",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_REGION="us-east-1",
        AWS_ACCESS_KEY_ID=KEYS[0],
        AWS_SECRET_ACCESS_KEY=KEYS[1],
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )
    folder = tmp_path_factory.mktemp("minio")
    settings = {"MINIO_ROOT_USER": KEYS[0], "MINIO_ROOT_PASSWORD": KEYS[1], "HOME": str(folder)}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "on"}
    command = [os.environ["PATCHSPARK_MINIO"], "server", "--quiet", "--address=127.0.0.1:9000"]
    with subprocess.Popen([*command, folder / "data"], env=os.environ | settings) as process:
        try:
            while process.poll() is None and not _is_ready():
                time.sleep(0.1)
            yield
        finally:
            process.kill()


def _is_ready():
    with suppress(OSError), urllib.request.urlopen(f"{ENDPOINT}/minio/health/cluster"):
        return True


@pytest.fixture(scope="session")
def client():
    import boto3

    return boto3.client("s3")


@pytest.fixture
def bucket(client):
    name = uuid.uuid4().hex
    client.create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture
def corpus(bucket):
    return f"{bucket}/corpus"
