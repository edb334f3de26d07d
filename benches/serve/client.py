"""Keeps connections busy, each with one request at a time, and notes every reply and the server's memory."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from benches.harness.memory import resident_mib
from benches.serve.requests import Request
from benches.serve.server import DATASET, HOST, Server

_TIMEOUT_SECONDS = 30
_PAUSE_AFTER_FAILURE_SECONDS = 0.1
_MEMORY_SAMPLES = 120


@dataclass(frozen=True)
class Reply:
    request: Request
    seconds: float
    # Parsed and checked after the load, so that the client takes little of the server's processor time.
    body: bytes


@dataclass
class Log:
    replies: list[Reply] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    # At even steps through the load.
    resident_mib: list[float] = field(default_factory=list)
    seconds: float = 0


async def load(server: Server, draw: Callable[[], Request], connections: int, seconds: float) -> Log:
    log = Log()
    start = time.perf_counter()

    async def keep_busy() -> None:
        while time.perf_counter() < start + seconds:
            try:
                await _converse(server.port, draw, start + seconds, log)
            except (OSError, EOFError, ValueError, asyncio.TimeoutError) as error:
                log.failures.append(repr(error))
                await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)

    async def watch_memory() -> None:
        for sample in range(1, _MEMORY_SAMPLES + 1):
            await asyncio.sleep(start + seconds * sample / _MEMORY_SAMPLES - time.perf_counter())
            log.resident_mib.append(resident_mib(server.process))

    await asyncio.gather(watch_memory(), *(keep_busy() for _ in range(connections)))
    log.seconds = time.perf_counter() - start
    return log


async def _converse(port: int, draw: Callable[[], Request], deadline: float, log: Log) -> None:
    reader, writer = await asyncio.wait_for(asyncio.open_connection(HOST, port), _TIMEOUT_SECONDS)
    try:
        while time.perf_counter() < deadline:
            request = draw()
            message = _message(request, port)
            start = time.perf_counter()
            writer.write(message)
            status, body = await asyncio.wait_for(_response(reader), _TIMEOUT_SECONDS)
            if status == 200:
                log.replies.append(Reply(request, time.perf_counter() - start, body))
            else:
                log.failures.append(f"{request.route}: status {status}, {body[:200]!r}")
    finally:
        writer.close()


def _message(request: Request, port: int) -> bytes:
    body = json.dumps(request.body)
    return (
        f"POST /v1/datasets/{DATASET}/{request.route} HTTP/1.1\r\nHost: {HOST}:{port}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


async def _response(reader: asyncio.StreamReader) -> tuple[int, bytes]:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).lower().strip().split(b"\r\n")
    status = int(first.split()[1])
    headers = dict(line.split(b":", 1) for line in lines)
    if b"chunked" not in headers.get(b"transfer-encoding", b""):
        return status, await reader.readexactly(int(headers.get(b"content-length", 0)))
    chunks = []
    while size := int(await reader.readline(), 16):
        chunks.append((await reader.readexactly(size + 2))[:-2])
    await reader.readline()
    return status, b"".join(chunks)
