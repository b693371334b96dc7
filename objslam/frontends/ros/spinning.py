"""Nodes that run in threads of their own."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rclpy.executors import ExternalShutdownException, ShutdownException, SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter

from objslam.errors import InputError


def helper_of(main: str, role: str, simulated: bool = False) -> Node:
    """A node beside the one with that full name. Its own name holds, whatever that one was renamed to."""
    namespace, _, name = main.rpartition("/")
    naming = ["--ros-args", "-r", f"__node:={name}_{role}"]
    options = {"parameter_overrides": [Parameter("use_sim_time", value=simulated)], "start_parameter_services": False}
    return Node(f"{name}_{role}", cli_args=naming, namespace=namespace or "/", **options)


class Spinning:
    """An error in a callback is kept, and `on_error` is told."""

    def __init__(self, node: Node, on_error: Callable[[], None] = lambda: None) -> None:
        self._node, self._executor, self._on_error = node, SingleThreadedExecutor(), on_error
        self.error: Exception | None = None
        self._executor.add_node(node)
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def _spin(self) -> None:
        try:
            with suppress(ExternalShutdownException, ShutdownException):
                self._executor.spin()
        except Exception as error:
            self.error = error
            self._on_error()

    def close(self) -> None:
        self._executor.shutdown(5)
        self._thread.join(5)
        self._node.destroy_node()
        if self.error:
            raise self.error


def answered(handle: Callable[[Any, Any], None]) -> Callable[[Any, Any], Any]:
    """A service's callback, from a function that fills in the response or raises InputError."""

    def callback(request: Any, response: Any) -> Any:
        response.success = True
        try:
            handle(request, response)
        except Exception as error:  # one bad request must not end the node
            response.success, response.message = False, str(error) if isinstance(error, InputError) else repr(error)
        return response

    return callback
