"""A worker's side of the protocol: each request and each reply is one line of JSON."""

import json
import os
import sys
import time
from typing import Any

Message = dict[str, Any]


class Channel:
    """Takes over standard output, and sends whatever libraries print to standard error."""

    def __init__(self) -> None:
        self._replies = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)

    def reply(self, message: Message) -> Message:
        """Returns the next request, or exits if there is none."""
        print(json.dumps(message), file=self._replies, flush=True)
        line = sys.stdin.readline()
        if not line:
            os._exit(0)
        request: Message = json.loads(line)
        return request


class Turn:
    """Times steps until there have been both the request's `seconds` and its `steps`."""

    def __init__(self, request: Message) -> None:
        self._least_seconds: float = request["seconds"]
        self._least_steps: int = request["steps"]
        self._steps = 0
        self._seconds = 0.0
        self._start = time.perf_counter()

    def count_step(self) -> bool:
        """Returns whether the turn is over."""
        self._steps += 1
        self._seconds = time.perf_counter() - self._start
        return self._seconds >= self._least_seconds and self._steps >= self._least_steps

    def result(self, loss: float) -> Message:
        return {"steps": self._steps, "seconds": self._seconds, "loss": loss}
