"""Counting and keeping the rows that staging refuses."""

import heapq
import threading
from collections import Counter

import pyarrow as pa
from msgspec import Struct

from dynamodb_bulk.core.formats.arrow_files import ArrowWriter
from dynamodb_bulk.core.sources.base import Origin, Source
from dynamodb_bulk.core.sources.rejects import SUFFIX, reject_line
from dynamodb_bulk.core.staging.frames import Reject
from dynamodb_bulk.core.storage import Folder, Stored, Upload

EXAMPLES = 10
_MOST_CAUSES = 200


class Example(Struct, frozen=True, order=True):
    file: int
    row: int
    text: str


class Rejects(Struct, kw_only=True):
    count: int = 0
    keyed: int = 0  # how many have a readable key, and so a row in `index`
    causes: dict[str, int] = {}
    examples: list[Example] = []  # the first in source order
    file: Stored | None = None
    index: Stored | None = None


class RejectWriter:
    """Safe to call from many threads."""

    def __init__(self, folder: Folder, stem: str, source: Source, origin: Origin) -> None:
        self._folder, self._stem, self._files, self._origin = folder, stem, source.files, origin
        self._found = Rejects()
        self._causes: Counter[str] = Counter()
        self._upload: Upload | None = None
        self._index: ArrowWriter | None = None
        self._lock = threading.Lock()

    def write(self, rejects: list[Reject], keyed: pa.RecordBatch) -> None:
        if not rejects:
            return
        lines = b"".join(
            reject_line(self._origin, self._files[each.file], each.row, each.problem, **each.content)
            for each in rejects
        )
        first = heapq.nsmallest(EXAMPLES, rejects, key=lambda each: (each.file, each.row))
        causes = Counter(each.problem for each in rejects)
        with self._lock:
            found = self._found
            self._upload = self._upload or self._folder.upload(self._stem + SUFFIX)
            self._upload.write(lines)
            found.count += len(rejects)
            examples = [Example(each.file, each.row, str(each.problem)) for each in first]
            found.examples = sorted(found.examples + examples)[:EXAMPLES]
            for problem, count in causes.items():
                known = str(problem) in self._causes or len(self._causes) < _MOST_CAUSES
                self._causes[str(problem) if known else "other causes"] += count
            if keyed.num_rows:
                self._index = self._index or ArrowWriter(self._folder, f"{self._stem}.arrow", keyed.schema)
                self._index.write(keyed)
                found.keyed += keyed.num_rows

    def finish(self) -> Rejects:
        self._found.causes = dict(self._causes)
        self._found.file = self._upload.finish() if self._upload else None
        self._found.index = self._index.finish() if self._index else None
        return self._found

    def abort(self) -> None:
        for each in (self._upload, self._index):
            if each:
                each.abort()
