"""The emulator's time: the wall clock plus whatever a test has skipped."""

import time
from collections.abc import Callable


class Clock:
    def __init__(self, on_advance: Callable[[], None]) -> None:
        self._on_advance = on_advance
        self._skipped = 0.0

    def now(self) -> float:
        """Seconds since the epoch."""
        return time.time() + self._skipped

    def advance(self, seconds: float) -> None:
        """Skip ahead. Operations that run out of time have ended when this returns."""
        if seconds < 0:
            raise ValueError(f"The clock only moves forward, not by {seconds} seconds.")
        self._skipped += seconds
        self._on_advance()

    def reset(self) -> None:
        self._skipped = 0.0
