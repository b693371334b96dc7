"""The page's server. The page asks for the state again and again, and each answer waits a little for news.

Whatever is large is a blob, which the state only names, and which is not made until a page wants it.
"""

import errno
import ipaddress
import json
import secrets
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from itertools import count
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from objslam.errors import InputError

PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/drawing.js": ("drawing.js", "text/javascript"),
    "/orbit.js": ("orbit.js", "text/javascript"),
}
POLICY = "default-src 'self'; img-src blob: data:; frame-ancestors 'none'"
HEARTBEAT, GONE_AFTER = 1.0, 15.0  # seconds that an answer waits for news, and after which a silent page has gone
OLD_BLOBS, MAX_REQUEST, PORTS_TRIED = 3, 4096, 100
Action = Callable[[dict[str, Any]], dict[str, Any]]


class Board:
    """What every page should show. Any thread may change it."""

    def __init__(self) -> None:
        self._state: dict[str, Any] = {}
        self._blobs: dict[str, dict[str, Callable[[], bytes]]] = {}  # by slot, and then by name
        self._names = (f"{token}-{number}" for token in [secrets.token_hex(4)] for number in count())
        self._changed, self._revision = threading.Condition(), next(self._names)
        self._pages: dict[str, tuple[str, float]] = {}  # the revision that each has shown, and when it said so

    def post(self, **parts: object) -> None:
        with self._changed:
            if (state := self._state | parts) != self._state:
                self._state, self._revision = state, next(self._names)
                self._changed.notify_all()

    def keep(self, slot: str, make: Callable[[], bytes]) -> str:
        """Returns the blob's path. It displaces older ones of that slot."""
        with self._changed:
            name, older = next(self._names), list(self._blobs.get(slot, {}).items())
            self._blobs[slot] = dict([*older[-OLD_BLOBS:], (name, cache(make))])
        return f"blobs/{name}"

    def forget(self, slot: str) -> None:
        with self._changed:
            self._blobs.pop(slot, None)

    def blob(self, name: str) -> bytes | None:
        with self._changed:
            make = next((slot[name] for slot in self._blobs.values() if name in slot), None)
        return make() if make else None

    def state(self, page: str, shown: str) -> dict[str, Any]:
        with self._changed:
            now = time.monotonic()
            self._pages = {name: x for name, x in self._pages.items() if now - x[1] < GONE_AFTER} | {page: (shown, now)}
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._revision != shown, HEARTBEAT)
            return self._state | {"revision": self._revision}

    def leave(self, page: str) -> None:
        with self._changed:
            self._pages.pop(page, None)
            self._changed.notify_all()

    def wait_until_shown(self) -> None:
        def all_have_it() -> bool:
            now = time.monotonic()
            return all(shown == self._revision or now - at > GONE_AFTER for shown, at in self._pages.values())

        with self._changed:
            self._changed.wait_for(all_have_it, GONE_AFTER)


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int, board: Board, actions: dict[str, Action]) -> None:
        self.host, self.board, self.actions = host, board, actions
        self.address_family = socket.getaddrinfo(host, 0)[0][0]
        for candidate in range(port, min(port + PORTS_TRIED, 65536)):
            try:
                super().__init__((host, candidate), _Handler)
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise InputError(f"--port {candidate}: {error.strerror}; name another") from error
        else:
            raise InputError(f"--port {port}: it and those after it are taken; name another")
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def answers_to(self, name: str) -> bool:
        """Another site could point a name of its own at loopback, and so read the camera through the user's browser."""
        is_shared = not ipaddress.ip_address(self.socket.getsockname()[0]).is_loopback
        if is_shared or name in ("localhost", self.host.lower()):
            return True
        with suppress(ValueError):
            return bool(ipaddress.ip_address(name))
        return False


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = GONE_AFTER

    def handle(self) -> None:
        with suppress(ConnectionError):  # the page was closed
            super().handle()

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        with suppress(ValueError):
            if self.server.answers_to(urlsplit(f"//{self.headers.get('Host', '')}").hostname or ""):
                return True
        self.send_error(HTTPStatus.FORBIDDEN, explain="Open the viewer by its address, or as localhost")
        return False

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        asked, board = dict(parse_qsl(query)), self.server.board
        if path in PAGE:
            self._answer((files(__package__) / "page" / PAGE[path][0]).read_bytes(), f"{PAGE[path][1]}; charset=utf-8")
        elif path == "/state":
            self._answer(json.dumps(board.state(asked.get("page", ""), asked.get("shown", ""))).encode())
        elif (blob := board.blob(path.removeprefix("/blobs/"))) is not None:
            self._answer(blob, "application/octet-stream")
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        """Only as JSON, which a browser lets no other site send here."""
        action, length = self.server.actions.get(self.path[1:]), self.headers.get("Content-Length", "")
        is_json = self.headers.get_content_type() == "application/json"
        if not (action and is_json and length.isdecimal() and int(length) <= MAX_REQUEST):
            return self.send_error(HTTPStatus.BAD_REQUEST)
        try:
            answer = action(json.loads(self.rfile.read(int(length))))
        except Exception as error:
            answer = {"error": str(error) if isinstance(error, InputError) else repr(error)}
        self._answer(json.dumps(answer).encode())

    def _answer(self, body: bytes, kind: str = "application/json") -> None:
        self.send_response(HTTPStatus.OK)
        headers = {"Content-Type": kind, "Content-Length": str(len(body)), "Cache-Control": "no-store"}
        for name, value in (headers | {"Content-Security-Policy": POLICY, "X-Content-Type-Options": "nosniff"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
