"""A real S3 server on loopback, SeaweedFS, which `make s3-server` installs. The tests use it too."""

import hashlib
import hmac
import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote, unquote

HOST = "127.0.0.1"
REGION = "us-east-1"
KEY_ID, SECRET = "dummy-key-id", "dummy-secret-of-the-server"
# SeaweedFS makes a missing bucket when an administrator writes to it, so Pilum gets the lesser key above.
_ADMIN_ID = "dummy-admin-id"

_PROGRAM = Path(os.environ.get("PILUM_WEED", Path.home() / ".cache/pilum/seaweedfs-4.18/bin/weed"))
_PORTS = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
_START_SECONDS = 120


def options(port: int) -> dict[str, str]:
    """The storage options for the server, or for a proxy of it, at `port`."""
    keys = {"access_key_id": KEY_ID, "secret_access_key": SECRET}
    return {"endpoint": f"http://{HOST}:{port}", "allow_http": "true", "region": REGION, **keys}


class Server:
    """Starts empty but for `buckets`, and takes only signed requests. A path is `bucket/key`."""

    def __init__(self, *buckets: str) -> None:
        if not _PROGRAM.exists():
            raise FileNotFoundError(f"there is no {_PROGRAM}; run `make s3-server`, or set PILUM_WEED")
        ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
        self.port = ports["s3.port"]
        self.options = options(self.port)
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pilum-s3-")))
            log = stack.enter_context((folder / "log").open("w"))
            process = stack.enter_context(
                subprocess.Popen(_command(folder, ports), cwd=folder, env={}, stdout=log, stderr=log)
            )
            stack.callback(process.kill)
            deadline = time.monotonic() + _START_SECONDS
            while not all(map(self._takes_writes, buckets)):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"SeaweedFS did not start:\n{(folder / 'log').read_text()[-3000:]}")
                time.sleep(0.1)
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def put(self, path: str, body: bytes) -> None:
        self._checked("PUT", path, body)

    def get(self, path: str) -> bytes:
        return self._checked("GET", path)

    def delete(self, path: str) -> None:
        self._checked("DELETE", path)

    def paths(self, folder: str) -> list[str]:
        """The first thousand objects below `folder`."""
        bucket, prefix = folder.split("/", 1)
        query = f"encoding-type=url&list-type=2&prefix={quote(prefix + '/', safe='')}"
        keys = re.findall("<Key>(.*?)</Key>", self._checked("GET", bucket, query=query).decode())
        return [f"{bucket}/{unquote(key)}" for key in keys]

    def request(
        self, method: str, path: str, body: bytes = b"", query: str = "", headers: dict[str, str] | None = None
    ) -> tuple[int, bytes]:
        """The status and body of the reply. `query` is sorted and escaped."""
        target = "/" + quote(path)
        signed = _signed(method, target, query, f"{HOST}:{self.port}")
        connection = http.client.HTTPConnection(HOST, self.port, timeout=60)
        try:
            connection.request(method, f"{target}?{query}" if query else target, body, signed | (headers or {}))
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()

    def _checked(self, method: str, path: str, body: bytes = b"", query: str = "") -> bytes:
        status, reply = self.request(method, path, body, query)
        if status >= 300:
            raise OSError(f"{method} {path}: {status} {reply!r}")
        return reply

    def _takes_writes(self, bucket: str) -> bool:
        with suppress(OSError):
            self.request("PUT", bucket)
            self.put(f"{bucket}/ready", bytes(4096))
            self.delete(f"{bucket}/ready")
            return True
        return False


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def _command(folder: Path, ports: dict[str, int]) -> list[str]:
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
        for key, actions in {_ADMIN_ID: ["Admin"], KEY_ID: ["Read", "Write", "List"]}.items()
    ]
    (folder / "keys.json").write_text(json.dumps({"identities": identities}))
    flags = ports | {
        "dir": folder,
        "ip": HOST,
        "ip.bind": HOST,
        "master.telemetry": "false",
        "master.peers": "none",
        "volume.max": 100,
        "volume.minFreeSpace": "100MiB",
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "keys.json",
        "s3.iam": "false",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    return [str(_PROGRAM), "server", *(f"-{name}={value}" for name, value in flags.items())]


def _signed(method: str, target: str, query: str, host: str) -> dict[str, str]:
    """The headers of AWS Signature Version 4."""
    now, payload = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), "UNSIGNED-PAYLOAD"
    headers = {"host": host, "x-amz-content-sha256": payload, "x-amz-date": now}
    names, scope = ";".join(headers), f"{now[:8]}/{REGION}/s3/aws4_request"
    request = "\n".join([method, target, query, *map(":".join, headers.items()), "", names, payload])
    text = "\n".join(["AWS4-HMAC-SHA256", now, scope, hashlib.sha256(request.encode()).hexdigest()])
    key = f"AWS4{SECRET}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    signature = f"Credential={_ADMIN_ID}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
    return headers | {"authorization": f"AWS4-HMAC-SHA256 {signature}"}
