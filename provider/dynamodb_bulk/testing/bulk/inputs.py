"""One input object: its records, and how far an operation has got with them."""

from collections.abc import Iterator
from typing import Any

from dynamodb_bulk.testing.bulk.compression import Content
from dynamodb_bulk.testing.bulk.json_input import CUT_SHORT, Unparsable, read_json
from dynamodb_bulk.testing.web.messages import Json


class InputObject:
    def __init__(self, bucket: str, key: str, etag: str, size: int) -> None:
        self.key = key
        self.arn = f"arn:aws:s3:::{bucket}/{key}"
        self.etag = etag
        self.size = size
        self.status = "NOT_PROCESSED"
        self.ranges: list[list[int]] = []
        self.bytes_read = 0
        self.has_gaps = False
        self.content: Content | None = None
        self.position = -1
        """The index of the record last taken."""
        self.record_length = 0
        self._offset = 0
        self._records: Iterator[tuple[Any, int]] = iter(())
        self._next: tuple[Any, int] | Unparsable | None = None

    @property
    def exhausted(self) -> bool:
        return self._next is None

    def open(self, content: Content, input_format: str) -> None:
        self.content = content
        if input_format == "ION":
            from dynamodb_bulk.testing.bulk.ion_input import read_ion  # an optional dependency

            self._records = read_ion(content.data)
        else:
            self._records = read_json(content.data)
        self._look_ahead()

    def take(self) -> Any:
        """The next record; raises ``Unparsable`` if there is something else in its place."""
        taken = self._next
        assert taken is not None
        self.position += 1
        if isinstance(taken, Unparsable):
            self._offset = taken.offset
            raise taken
        record, offset = taken
        self.record_length, self._offset = offset - self._offset, offset
        self._look_ahead()
        return record

    def mark_processed(self) -> None:
        """Add the record last taken to the ranges."""
        self.status = "PARTIALLY_PROCESSED"
        if self.ranges and self.ranges[-1][1] == self.position - 1:
            self.ranges[-1][1] = self.position
        else:
            self.ranges.append([self.position, self.position])
        assert self.content is not None
        self.bytes_read = self.size * self._offset // len(self.content.data)

    def mark_finished(self) -> None:
        self.status = "PARTIALLY_PROCESSED" if self.has_gaps else "FULLY_PROCESSED"
        self.bytes_read = self.size
        self.content = None

    def mark_stopped(self) -> bool:
        """Give up at the record last taken, and return whether that leaves bytes unread."""
        content = self.content
        self.status = "PARTIALLY_PROCESSED"
        self.content = self._next = None
        if content is None or content.wrong_codec:
            return True
        self.bytes_read = max(self.bytes_read, content.read_up_to(self._offset))
        return self.bytes_read < self.size

    def manifest_line(self) -> Json:
        return {
            "inputSourceArn": self.arn,
            "fileProcessingStatus": self.status,
            "processedRanges": [] if self.status == "NOT_AVAILABLE" else self.ranges,
            "etag": self.etag,
        }

    def _look_ahead(self) -> None:
        """Knowing what follows lets an object count as finished even if the operation ends with its last record."""
        assert self.content is not None
        try:
            self._next = next(self._records, None)
        except Unparsable as problem:
            self._next = problem
        at_end = self._next is None or (isinstance(self._next, Unparsable) and str(self._next) == CUT_SHORT)
        if at_end and self.content.damage:
            self._next = Unparsable(self.content.damage, len(self.content.data) + 1)
