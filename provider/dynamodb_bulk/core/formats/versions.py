"""Reading stored documents, each of which carries the version of its format."""

from typing import TypeVar

import msgspec

from dynamodb_bulk.core.errors import RefusedError

Document = TypeVar("Document")


class _Header(msgspec.Struct):
    version: int


def decode(data: bytes, kind: type[Document], version: int, uri: str) -> Document:
    try:
        require(msgspec.json.decode(data, type=_Header).version, version, uri)
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise RefusedError(f"{uri} is damaged ({error}). Restore it from an earlier version in the bucket.") from None


def require(found: int, known: int, uri: str) -> None:
    if found != known:
        raise RefusedError(f"{uri} has format {found}, and this release reads format {known}. Upgrade the package.")
