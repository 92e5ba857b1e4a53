"""A waiting command's lines: on stdout, as the scripts print theirs."""

import math
import time

_REPEAT_SECONDS = 30


class Progress:
    def __init__(self) -> None:
        self.state = "no answer yet"
        self._said_at = -math.inf

    def say(self, line: str) -> None:
        print(time.strftime("%H:%M:%S"), line, flush=True)
        self._said_at = time.monotonic()

    def waiting(self, state: str) -> None:
        """Print the state when it changes, and repeat it now and then."""
        if state != self.state or time.monotonic() - self._said_at >= _REPEAT_SECONDS:
            self.state = state
            self.say(f"waiting: {state}")
