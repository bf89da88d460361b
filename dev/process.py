"""A server's process, which takes all its descendants with it when it is stopped."""

import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

PATIENCE = 300  # seconds for anything to start, on a busy machine


class StartError(RuntimeError):
    pass


class Process:
    def __init__(self, command: Sequence[Any], log: Path, **popen: Any) -> None:
        self.log = log
        with log.open("ab") as output:
            # In its own session, Ctrl-C reaches only the launcher, which then stops things in order.
            self._popen = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **popen
            )
        self.root = psutil.Process(self._popen.pid)
        self._seen = {self.root}

    @property
    def exit_code(self) -> int | None:
        return self._popen.poll()

    def family(self) -> list[psutil.Process]:
        """It and its descendants, with those seen earlier that have since lost their parent."""
        with suppress(psutil.NoSuchProcess):
            self._seen.update(self.root.children(recursive=True))
        self._seen = {each for each in self._seen if _is_alive(each)}
        return list(self._seen)

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not is_ready():
            if self.exit_code is not None or time.monotonic() > deadline:
                raise self.failure()
            time.sleep(0.05)

    def failure(self) -> StartError:
        what = "is not ready" if self.exit_code is None else f"ended with code {self.exit_code}"
        return StartError(f"{self.log.stem} {what}. Its log ends:\n{tail(self.log)}")

    def send(self, signal: int) -> None:
        """To the first process alone, as a container runtime does."""
        self.family()
        self._popen.send_signal(signal)

    def end(self, grace: float = 0) -> None:
        """Wait this long for it to end by itself, and kill whatever is left."""
        with suppress(subprocess.TimeoutExpired):
            self.family()
            self._popen.wait(grace)
        while family := self.family():
            # All are frozen first, so that none can report another's death or replace it.
            for act in (psutil.Process.suspend, psutil.Process.kill):
                for each in family:
                    with suppress(psutil.NoSuchProcess):
                        act(each)
                family = self.family()
            time.sleep(0.02)
        self._popen.wait()


def tail(log: Path, lines: int = 25) -> str:
    return "\n".join(line[:400] for line in log.read_text(errors="replace").splitlines()[-lines:])


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
