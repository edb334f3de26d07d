"""A loopback proxy of the S3 server that records and delays requests, and for the tests spoils them."""

import http.client
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benches.remote.server import HOST, options


@dataclass
class Request:
    method: str
    path: str
    # With names in lower case. They are left out of `repr`, as they hold the signature.
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    # One more than the highest round among the requests that were answered before this one came.
    round: int
    reply_bytes: int = 0


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes = b""


def rounds(requests: Sequence[Request]) -> int:
    """The length of the longest chain of requests in which each came after the last was answered."""
    return max((request.round for request in requests), default=0)


class Proxy(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, upstream: int, delay: float = 0) -> None:
        super().__init__((HOST, 0), _Handler)
        self.options = options(self.server_address[1])
        self.delay = delay
        # Gives the reply to a request, or None to drop the connection.
        self.answer: Callable[[Request], Reply | None] = self.forward
        self._upstream, self._lock = upstream, threading.Lock()
        self._requests: list[Request] = []
        self._answered_round = 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_bind(self) -> None:
        """Without the look-up of the host's name that `HTTPServer` makes."""
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def drain(self) -> list[Request]:
        """The requests since the last call."""
        with self._lock:
            requests, self._requests, self._answered_round = self._requests, [], 0
        return requests

    def forward(self, request: Request) -> Reply:
        with closing(http.client.HTTPConnection(HOST, self._upstream, timeout=60)) as connection:
            connection.request(request.method, request.path, request.body or None, request.headers)
            reply = connection.getresponse()
            return Reply(reply.status, {name.lower(): value for name, value in reply.getheaders()}, reply.read())

    def relay(self, method: str, path: str, headers: dict[str, str], body: bytes) -> Reply | None:
        with self._lock:
            request = Request(method, path, headers, body, self._answered_round + 1)
            self._requests.append(request)
        time.sleep(self.delay)
        reply = self.answer(request)
        request.reply_bytes = len(reply.body) if reply else 0
        with self._lock:
            self._answered_round = max(self._answered_round, request.round)
        return reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def relay(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        reply = self.server.relay(self.command, self.path, headers, body)
        if reply is None:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        self.send_response_only(reply.status)
        for name, value in ({"content-length": str(len(reply.body))} | reply.headers).items():
            if name != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_: object) -> None:
        pass
