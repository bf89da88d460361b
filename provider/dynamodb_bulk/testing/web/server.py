"""A small HTTP/1.1 server. The standard library's spends more time on headers than the emulator does on a call."""

import contextlib
import selectors
import socket
import threading
from collections.abc import Callable
from http.client import responses
from io import BufferedReader

from dynamodb_bulk.testing.web.messages import Request, Response

Handler = Callable[[Request], Response | None]
"""Answers a request; None drops the connection instead."""

_MAX_LINE = 65_536


class Server:
    def __init__(self, host: str, port: int, handler: Handler) -> None:
        self._handler = handler
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, port), family=family, backlog=256)
        self.port: int = self._listener.getsockname()[1]
        self._connections: set[socket.socket] = set()
        # Closing a socket does not wake a thread that is accepting on it.
        self._stop_sender, self._stop_receiver = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, name="emulator-accept", daemon=True)
        self._acceptor.start()

    def stop(self) -> None:
        self._stop_sender.send(b".")
        self._acceptor.join()
        for owned in (self._listener, self._stop_sender, self._stop_receiver):
            owned.close()
        for connection in self._connections.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._stop_receiver, selectors.EVENT_READ)
            while all(ready.fileobj is self._listener for ready, _ in selector.select()):
                with contextlib.suppress(ConnectionError):
                    connection, _ = self._listener.accept()
                    self._connections.add(connection)
                    threading.Thread(target=self._serve, args=(connection,), name="emulator-http", daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        try:
            # Clients get killed mid-request on purpose; half a request must have no effect.
            with connection, connection.makefile("rb") as stream, contextlib.suppress(OSError, EOFError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while self._exchange(connection, stream):
                    pass
        finally:
            self._connections.discard(connection)

    def _exchange(self, connection: socket.socket, stream: BufferedReader) -> bool:
        try:
            method, target, version = _read_line(stream).split(" ")
            headers = _read_headers(stream)
            if headers.pop("expect", "").lower() == "100-continue":
                connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            body = _read_body(stream, headers)
        except ValueError:
            _send(connection, "GET", Response(400, b"Not an HTTP request", {"connection": "close"}))
            return False
        response = self._handler(Request(method, target, headers, body))
        if response is None:
            connection.shutdown(socket.SHUT_RDWR)
            return False
        _send(connection, method, response)
        return version == "HTTP/1.1" and headers.get("connection", "").lower() != "close"


def _read_line(stream: BufferedReader) -> str:
    line = stream.readline(_MAX_LINE)
    if not line.endswith(b"\n"):
        raise EOFError
    return line.decode("latin-1").rstrip("\r\n")


def _read_headers(stream: BufferedReader) -> dict[str, str]:
    headers = {}
    while line := _read_line(stream):
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    return headers


def _read_exactly(stream: BufferedReader, size: int) -> bytes:
    if size < 0:
        raise ValueError(size)
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _read_body(stream: BufferedReader, headers: dict[str, str]) -> bytes:
    if "chunked" not in headers.pop("transfer-encoding", ""):
        return _read_exactly(stream, int(headers.get("content-length", 0)))
    chunks = []
    while size := int(_read_line(stream).partition(";")[0], 16):
        chunks.append(_read_exactly(stream, size))
        _read_line(stream)
    _read_headers(stream)
    return b"".join(chunks)


def _send(connection: socket.socket, method: str, response: Response) -> None:
    headers = response.headers
    if method != "HEAD" or "content-length" not in headers:
        headers["content-length"] = str(len(response.body))
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    head = f"HTTP/1.1 {response.status} {responses.get(response.status, 'Error')}\r\n{lines}\r\n".encode("latin-1")
    connection.sendall(head if method == "HEAD" else head + response.body)
