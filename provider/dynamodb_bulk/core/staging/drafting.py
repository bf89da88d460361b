"""The first step: read a share of the source once, and write every valid row as if all were wanted.

Most loads have no duplicates, and their drafts are final.
"""

import gc
import logging
import secrets
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from dynamodb_bulk.core.errors import SourceError
from dynamodb_bulk.core.s3 import S3Folder
from dynamodb_bulk.core.sources.base import Batch, Columns, Records, Source
from dynamodb_bulk.core.staging.frames import Framer
from dynamodb_bulk.core.staging.job import Job, Share
from dynamodb_bulk.core.staging.rejects import RejectWriter
from dynamodb_bulk.core.staging.shape import Shape
from dynamodb_bulk.core.staging.writer import Scatter
from dynamodb_bulk.core.storage import Folder
from dynamodb_bulk.core.threads import cpu_threads, in_threads

log = logging.getLogger(__name__)
_LOG_EVERY = 20  # seconds
# Records hold no cycles and are freed by the batch. Collecting among them would take longer than parsing them.
_OBJECTS_IN_FLIGHT = 2_000_000


def draft(job: Job, number: int, source: Source, shape: Shape, data: Folder, prefix: str, work: Folder) -> Share:
    """Objects go to `prefix` in `data`, and everything else to `work`."""
    stem = f"try-{secrets.token_hex(4)}/part-{number:03d}-"  # a failed try's files are never named again
    prefix = prefix or stem.partition("/")[0] + "/"
    expected = source.expected_bytes and source.expected_bytes // len(job.shares)
    scatter = Scatter(data, prefix, work, stem, len(job.table.indexes), expected)
    rejects = RejectWriter(work, f"{stem}staging", source, job.origin)
    framer, unseen = Framer(shape), set(shape.expected)
    untyped: set[str] = set()
    files: set[int] = set()
    schemas: set[bool] = set()

    def stage_batch(parse: Callable[[], Batch]) -> int:
        batch = parse()
        if isinstance(batch, Columns):
            unseen.difference_update(batch.data.schema.names)
            untyped.update(batch.untyped)
        elif isinstance(batch, Records):
            unseen.difference_update(
                [name for name in unseen.copy() if batch.finished or any(name in row for row in batch.data)]
            )
        files.update(np.flatnonzero(np.bincount(batch.files)).tolist(), (each.file for each in batch.unreadable))
        schemas.add(isinstance(batch, Columns))
        try:
            for frame in framer.frames(batch):
                scatter.write(frame.lines, frame.index)
                rejects.write(frame.rejects, frame.invalid)
        except pa.ArrowException as error:  # its message may quote a value
            raise SourceError(f"{job.files[batch.files[0]]} could not be converted ({type(error).__name__}).") from None
        return len(batch.rows) + len(batch.unreadable)

    threads = cpu_threads() + 2 * isinstance(data, S3Folder)  # two more, to work while others wait for uploads
    results = in_threads(stage_batch, source.batches(job.shares[number]), threads)
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_IN_FLIGHT)
    try:
        read, logged = 0, time.monotonic()
        for rows in results:
            read += rows
            if time.monotonic() - logged > _LOG_EVERY:
                logged = time.monotonic()
                log.info("Read %s rows so far.", f"{read:,}")
        share = Share(
            drafts=scatter.finish(),
            rejects=rejects.finish(),
            words={file: source.position_word(file) for file in files},
            columns=shape.expected - unseen,
            has_schema=True in schemas,
            untyped=untyped,
            spellings=shape.converter.spellings,
            notes=source.notes,
        )
    except BaseException:
        results.close()
        scatter.abort()
        rejects.abort()
        raise
    finally:
        gc.set_threshold(*thresholds)
    if share.read != read:
        raise RuntimeError(f"Staging read {read} rows and accounted for {share.read}. This is a bug; please report it.")
    return share
