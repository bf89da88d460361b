"""Temporary files, which may hold item data and so must never be left behind."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dynamodb_bulk.core.errors import OptionError

_PREFIX = "dynamodb-bulk-spill-"
_TOO_YOUNG = 10  # seconds; its owner may not have locked it yet


@contextmanager
def spill_folder(parent: str | None) -> Iterator[Path]:
    """A private folder, locked while in use. Those that killed processes left in the same place are removed."""
    root = Path(parent or tempfile.gettempdir())
    try:
        root.mkdir(parents=True, exist_ok=True)
        path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=root))
    except OSError as error:
        raise OptionError(f"Temporary files cannot be kept in {root} ({error.strerror}). Set spill_folder.") from None
    with _locked(path):
        try:
            for other in root.glob(f"{_PREFIX}*"):
                with suppress(OSError):
                    status = other.lstat()
                    if status.st_uid == os.getuid() and time.time() - status.st_mtime > _TOO_YOUNG:
                        with _locked(other):
                            shutil.rmtree(other)
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
