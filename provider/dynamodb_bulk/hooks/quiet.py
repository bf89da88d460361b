"""botocore says where it found credentials and an endpoint for every client, which would be half of a task's log.

Airflow's `namespace_levels` does not reach these loggers, and lowering their level would also silence other tasks'
triggers. So the lines are dropped only while one of our clients is made, and not at all at the DEBUG level.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LOGGERS = ("botocore.configprovider", "botocore.credentials")
_quiet = ContextVar("quiet", default=False)


@contextmanager
def quiet_botocore() -> Iterator[None]:
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_is_wanted)  # does nothing the second time
    token = _quiet.set(not logging.getLogger("botocore").isEnabledFor(logging.DEBUG))
    try:
        yield
    finally:
        _quiet.reset(token)


def _is_wanted(record: logging.LogRecord) -> bool:
    return record.levelno > logging.INFO or not _quiet.get()
