"""Local disks, S3 and fsspec, each read only at the version that was listed."""

import io
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any, cast

from botocore import exceptions as aws

from dynamodb_bulk.core.errors import SourceError
from dynamodb_bulk.core.sources.base import Entry
from dynamodb_bulk.core.sources.globs import literal_start

_TRIES = 5


def _changed(path: str) -> SourceError:
    return SourceError(f"{path} changed or vanished after it was listed. Stage again once its writer has finished.")


@contextmanager
def _os_errors(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise _changed(path) from None
    except OSError as error:
        raise SourceError(f"{path} cannot be read: {error.strerror or type(error).__name__}.") from None


class _Checked(io.RawIOBase):
    """A file on a system without conditional reads, whose version is looked up again instead."""

    def __init__(self, file: IO[bytes], entry: Entry, now: Callable[[], Entry | None], *, every_read: bool) -> None:
        self._file, self._entry, self._now, self._every_read = file, entry, now, every_read
        self._unchecked = True

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def read(self, size: int | None = -1) -> bytes:
        with _os_errors(self._entry.path):
            data = self._file.read(-1 if size is None else size)
            if self._unchecked and self._now() != self._entry:
                raise _changed(self._entry.path)
        self._unchecked = self._every_read
        if not data and size and not self._every_read and self._now() != self._entry:
            raise _changed(self._entry.path)
        return data

    def close(self) -> None:
        self._file.close()
        super().close()


class LocalFiles:
    """The worker's own disks. A file's version is its time of change."""

    def stat(self, path: str) -> Entry | None:
        with _os_errors(path):
            try:
                found = self.locate(path).stat()
            except (FileNotFoundError, NotADirectoryError):
                return None
        return None if stat.S_ISDIR(found.st_mode) else self._entry(path, found)

    def walk(self, folder: str) -> Iterator[Entry]:
        return self.walk_matching(folder, "*")

    def walk_matching(self, folder: str, pattern: str, above: frozenset[Path] = frozenset()) -> Iterator[Entry]:
        """Like `walk`, but only through the folder's children whose names match."""
        prefix = folder if folder.endswith("/") or not folder else folder + "/"
        with _os_errors(folder):
            place = self.locate(folder).resolve()
            if place in above or not place.is_dir():  # a link may lead back up
                return
            children = list(os.scandir(place))
        if not children:
            yield Entry(prefix, 0, "")
        for child in children:
            if not fnmatchcase(child.name, pattern):
                continue
            if child.is_dir():
                yield from self.walk_matching(prefix + child.name, "*", above | {place})
            else:  # a broken link or a pipe is listed too, so that it fails if it turns out to be wanted
                yield (
                    self._entry(prefix + child.name, child.stat())
                    if child.is_file()
                    else Entry(prefix + child.name, 0, "")
                )

    def open(self, entry: Entry, *, seekable: bool) -> IO[bytes]:
        if not entry.version:
            raise SourceError(f"{entry.path} is a pipe, a device or a broken link. Save the data to a file.")
        with _os_errors(entry.path):
            file = self.locate(entry.path).open("rb")
        checked = _Checked(file, entry, lambda: self._entry(entry.path, os.fstat(file.fileno())), every_read=True)
        return cast(IO[bytes], checked)

    @staticmethod
    def locate(path: str) -> Path:
        return Path(path.removeprefix("file://"))

    @staticmethod
    def _entry(path: str, found: os.stat_result) -> Entry:
        return Entry(path, found.st_size, str(found.st_mtime_ns) if stat.S_ISREG(found.st_mode) else "")


class FsspecFiles:
    """Any fsspec file system, such as the one behind Airflow's `ObjectStoragePath`."""

    _VERSIONS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "updated", "created")

    def __init__(self, fs: Any) -> None:
        self._fs = fs

    def stat(self, path: str) -> Entry | None:
        self._fs.invalidate_cache(self._inner(path))
        with _os_errors(path):
            try:
                info = self._fs.info(self._inner(path))
            except (FileNotFoundError, NotADirectoryError):
                return None
        return None if info["type"] == "directory" else self._entry(path, info)

    def walk(self, folder: str) -> Iterator[Entry]:
        inner = self._inner(folder).rstrip("/") + "/"
        self._fs.invalidate_cache(inner)
        with _os_errors(folder):
            found = self._fs.find(inner, detail=True)
        for name, info in found.items():
            if name.startswith(inner):
                yield self._entry(f"{folder.removesuffix('/')}/{name.removeprefix(inner)}", info)

    def open(self, entry: Entry, *, seekable: bool) -> IO[bytes]:
        with _os_errors(entry.path):
            file = self._fs.open(self._inner(entry.path), "rb")
        return cast(IO[bytes], _Checked(file, entry, lambda: self.stat(entry.path), every_read=False))

    def _inner(self, path: str) -> str:
        scheme, found, rest = path.partition("://")
        # Airflow puts the connection in the address: "gs://conn_id@bucket/key". Azure has its own use for "@".
        if found and "@" in rest.partition("/")[0] and ".core.windows.net" not in rest.partition("/")[0].split("@")[1]:
            path = f"{scheme}://{rest.partition('@')[2]}"
        return str(self._fs._strip_protocol(path))

    def _entry(self, path: str, info: dict[str, Any]) -> Entry:
        return Entry(path, info["size"], next((str(info[key]) for key in self._VERSIONS if info.get(key)), ""))


class S3Files:
    """S3 through a boto3 client. Every read is conditional on the listed ETag."""

    def __init__(self, s3_client: Any, owner: str | None = None) -> None:
        self._s3 = s3_client
        self._owner = {"ExpectedBucketOwner": owner} if owner else {}

    def stat(self, path: str) -> Entry | None:
        bucket, key = self._split(path)
        if not key or key.endswith("/"):
            return None
        try:
            head = self._s3.head_object(Bucket=bucket, Key=key, **self._owner)
        except aws.ClientError as error:
            # A policy that allows listing only "folder/*" answers 403 for "folder" itself.
            if _status(error) == 404 or (_status(error) == 403 and any(self.walk(path))):
                return None
            raise _refusal(path, error) from None
        return Entry(path, head["ContentLength"], head["ETag"])

    def walk(self, folder: str) -> Iterator[Entry]:
        return self.walk_matching(folder, "*")

    def walk_matching(self, folder: str, pattern: str) -> Iterator[Entry]:
        """Like `walk`, but may leave out the folder's children whose names do not match."""
        folder = folder.removesuffix("/") + "/"
        bucket, prefix = self._split(folder)
        pages = self._s3.get_paginator("list_objects_v2")
        try:
            for page in pages.paginate(Bucket=bucket, Prefix=prefix + literal_start(pattern), **self._owner):
                for each in page.get("Contents", ()):
                    yield Entry(folder + each["Key"].removeprefix(prefix), each["Size"], each["ETag"])
        except aws.ClientError as error:
            raise _refusal(folder, error) from None

    def open(self, entry: Entry, *, seekable: bool) -> IO[bytes]:
        bucket, key = self._split(entry.path)

        def get(start: int, end: int) -> Any:
            span = {} if (start, end) == (0, entry.size) else {"Range": f"bytes={start}-{end - 1}"}
            try:
                return self._s3.get_object(Bucket=bucket, Key=key, IfMatch=entry.version, **span, **self._owner)["Body"]
            except aws.ClientError as error:
                raise (_changed(entry.path) if _status(error) in (404, 412) else _refusal(entry.path, error)) from None

        return cast(IO[bytes], _S3Object(get, entry.size, ranged=seekable))

    @staticmethod
    def _split(path: str) -> tuple[str, str]:
        bucket, _, key = path.partition("://")[2].partition("/")
        return bucket, key


def _status(error: Any) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _refusal(path: str, error: Any) -> Exception:
    if not 300 <= _status(error) < 500:
        return cast(Exception, error)  # may pass, so the task is left to retry
    return SourceError(
        f"S3 refused to read {path} ({error.response['Error'].get('Code')}). Check the bucket's name and owner, and "
        "that the source's credentials allow s3:ListBucket and s3:GetObject."
    )


class _S3Object(io.RawIOBase):
    """One GET for each read if `ranged`, else one for the whole object. A broken GET continues where it stopped."""

    def __init__(self, get: Callable[[int, int], Any], size: int, *, ranged: bool) -> None:
        self._get, self._size, self._ranged = get, size, ranged
        self._at = 0
        self._body: Any = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        target = offset + (0, self._at, self._size)[whence]
        if target != self._at:
            self._hang_up()
            self._at = target
        return target

    def read(self, size: int | None = -1) -> bytes:
        end = self._size if size is None or size < 0 else min(self._at + size, self._size)
        parts: list[bytes] = []
        failures = 0
        while self._at < end:
            if self._body is None:
                self._body = self._get(self._at, end if self._ranged else self._size)
            try:
                if not (part := self._body.read(end - self._at)):
                    raise ConnectionError("S3 ended a download early.")
            except Exception:  # botocore passes some of the errors of urllib3 and ssl through unwrapped
                self._hang_up()
                if (failures := failures + 1) == _TRIES:
                    raise
                time.sleep(0.05 * (2 ** (failures - 1) - 1))
            else:
                parts.append(part)
                self._at += len(part)
                failures = 0
        if self._ranged:
            self._hang_up()
        return b"".join(parts)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _hang_up(self) -> None:
        if self._body is not None:
            self._body.close()
            self._body = None
