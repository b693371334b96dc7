"""A map in the browser."""

import errno
import socket
from collections.abc import Sequence
from typing import NamedTuple

from objslam.errors import InputError
from objslam.frontends.viewer.display import Viewer
from objslam.runtime.display import Display, Save


class Address(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 8080  # or the next free one

    def check(self) -> None:
        try:
            family = socket.getaddrinfo(self.host, 0)[0][0]
            socket.create_server((self.host, 0), family=family).close()
        except OSError as error:
            cause = "not an address of this machine" if error.errno == errno.EADDRNOTAVAIL else error.strerror
            raise InputError(f"--host {self.host}: {cause}; use 127.0.0.1, or 0.0.0.0 to let others in") from error

    def open(self, save: Save) -> Sequence[Display]:
        return [Viewer(self.host, self.port, save)]
