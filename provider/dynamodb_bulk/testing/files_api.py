"""A strict stand-in for the Databricks Files API: a workspace host for 2.0 and a regional host for 3.0."""

import json
import re
import threading
import time
import uuid
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from email.utils import formatdate, parsedate_to_datetime
from http import HTTPStatus
from typing import Any, Self

from dynamodb_bulk.testing.files_http import Refusal, Reply, Request, Server

_MIB = 1 << 20
_ROUTE = re.compile(r"/api/(?P<version>[23]\.0)/fs/(?P<kind>files|directories)(?P<path>/.*)")
_IN_VOLUME = re.compile(r"/Volumes(/[^/]+){3,}/?")


@dataclass
class OpenUpload:
    path: str
    overwrite: bool
    parts: dict[int, tuple[str, bytes]] = field(default_factory=dict)  # ETag and content, by number


@dataclass
class _Fault:
    step: str
    part: int | None
    times: int
    status: int | None = None
    seconds: float = 0


class FilesApi:
    """Serves on two loopback ports inside a `with` block.

    With `v3=False` it is a workspace whose admin has not turned on the preview. Every volume exists.
    """

    token = "dapi-test"

    def __init__(self, *, v3: bool = True) -> None:
        self.v3 = v3
        self.files: dict[str, bytes] = {}
        self.open_uploads: dict[str, OpenUpload] = {}
        self.requests: list[Request] = []  # in order of arrival, without their bodies
        self.page_size = 1000
        self._stamps: dict[str, tuple[bytes, float, str]] = {}
        self._faults: list[_Fault] = []
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        self._workspace = Server(lambda request, body: self._serve("2.0", request, body))
        self._regional = Server(lambda request, body: self._serve("3.0", request, body))
        self.url, self.regional_url = self._workspace.url, self._regional.url
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._workspace.close()
        self._regional.close()

    @property
    def connection(self) -> str:
        """A value for AIRFLOW_CONN_DATABRICKS_DEFAULT."""
        host, port = self.url.removeprefix("http://").split(":")
        fields = {"conn_type": "databricks", "schema": "http", "host": host, "port": int(port), "password": self.token}
        return json.dumps(fields)

    def fail(self, step: str, *, part: int | None = None, status: int | None = 503, times: int = 1) -> None:
        """Answer the next requests of a `Request.step` with an error, or with `status=None` by hanging up."""
        self._faults.append(_Fault(step, part, times, status))

    def delay(self, step: str, seconds: float, *, part: int | None = None, times: int = 10_000) -> None:
        """Carry out requests of a `Request.step` at once, but answer late."""
        self._faults.append(_Fault(step, part, times, seconds=seconds))

    def _serve(self, version: str, request: Request, body: bytes) -> Reply | None:
        with self._lock:
            self.requests.append(request)
            faults = (f for f in self._faults if f.times and f.step == request.step and f.part in (None, request.part))
            if fault := next(faults, None):
                fault.times -= 1
                if not fault.seconds:
                    return Refusal(fault.status, "scripted failure").reply if fault.status else None
            try:
                reply = self._route(version, request, body)
            except Refusal as refusal:
                reply = refusal.reply
        if fault:
            self._closed.wait(fault.seconds)
        return reply

    def _route(self, version: str, request: Request, body: bytes) -> Reply:
        if version == "2.0" and request.path == "/.well-known/databricks-config":
            return Reply.json({"workspace_id": "1234567890"})
        _require(request.headers.get("Authorization") == f"Bearer {self.token}", "bad token", 401)
        if version == "2.0" and request.step == "endpoints":
            hosts = [("3.0", self.regional_url)] * self.v3 + [("2.0", self.url)]
            return Reply.json({"endpoints": [_endpoint(*host) for host in hosts]})
        route = _ROUTE.fullmatch(request.path)
        if not route or route["version"] != version or (version == "3.0" and not self.v3):
            raise Refusal(404, "no such API on this host")
        path = route["path"]
        _require(_IN_VOLUME.fullmatch(path), "not a path in a volume")
        if request.step == "list":
            return self._list(path.removesuffix("/") + "/", request)
        _require(route["kind"] == "files" and path.count("/") > 4 and not path.endswith("/"), "not a file's path")
        steps: dict[str, Callable[[str, Request, bytes], Reply]] = {"head": self._get, "get": self._get}
        if version == "3.0":
            steps |= {"initiate": self._initiate, "part": self._part, "complete": self._complete, "abort": self._abort}
        if request.step == "put":
            _require(len(body) <= 5000 * _MIB, "too large for one request", 413)
            etag = self._write(path, body, _overwrite(request), 412 if version == "3.0" else 409)
            return Reply(200, {"ETag": etag}) if version == "3.0" else Reply(204)
        _require(request.step in steps, f"not part of Files API {version}")
        reply = steps[request.step](path, request, body)
        if version == "2.0":
            reply.headers.pop("ETag", None)
        return reply

    def _stamp(self, path: str) -> tuple[float, str]:
        # Made on first sight, so that a test can simply assign to `files`.
        if path not in self._stamps or self._stamps[path][0] is not self.files[path]:
            self._stamps[path] = (self.files[path], time.time(), f'"{uuid.uuid4().hex}"')
        return self._stamps[path][1:]

    def _write(self, path: str, content: bytes, overwrite: bool, conflict: int) -> str:
        _require(overwrite or path not in self.files, "the file exists", conflict)
        self.files[path] = content
        return self._stamp(path)[1]

    def _get(self, path: str, request: Request, _: bytes) -> Reply:
        _require(path in self.files, "no such file", 404)
        content, (modified, etag) = self.files[path], self._stamp(path)
        _require(request.headers.get("If-Match", etag) in (etag, "*"), "the file changed", 412)
        if since := request.headers.get("If-Unmodified-Since"):
            _require(int(modified) <= parsedate_to_datetime(since).timestamp(), "the file changed", 412)
        headers = {"ETag": etag, "Last-Modified": formatdate(int(modified), usegmt=True)}
        if "Range" not in request.headers:
            return Reply(200, headers, content)
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers["Range"])
        if not span:
            raise Refusal(400, "malformed range")
        first, last = int(span[1]), min(int(span[2] or len(content)), len(content) - 1)
        _require(first <= last, "range outside the file", 416)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
        return Reply(206, headers, content[first : last + 1])

    def _list(self, folder: str, request: Request) -> Reply:
        children: dict[str, dict[str, Any]] = {}
        for path in sorted(path for path in self.files if path.startswith(folder)):
            name, slash, _ = path.removeprefix(folder).partition("/")
            child = children[name] = {"path": folder + name + slash, "name": name, "is_directory": bool(slash)}
            if not slash:
                child |= {"file_size": len(self.files[path]), "last_modified": int(self._stamp(path)[0] * 1000)}
        _require(children or folder.count("/") == 5, "no such directory", 404)
        first = int(request.query.get("page_token", 0))
        last = first + self.page_size
        more = {"next_page_token": str(last)} if last < len(children) else {}
        return Reply.json({"contents": list(children.values())[first:last], **more})

    def _initiate(self, path: str, request: Request, _: bytes) -> Reply:
        upload_id = uuid.uuid4().hex
        self.open_uploads[upload_id] = OpenUpload(path, _overwrite(request))
        return Reply.json({"upload_id": upload_id})

    def _upload(self, path: str, request: Request) -> OpenUpload:
        upload = self.open_uploads.get(request.query.get("upload_id", ""))
        if upload is None or upload.path != path:
            raise Refusal(404, "no such upload")
        return upload

    def _part(self, path: str, request: Request, body: bytes) -> Reply:
        upload, number = self._upload(path, request), request.part or 0
        _require(1 <= number <= 10_000, "part numbers run from 1 to 10000")
        _require(len(body) <= 4000 * _MIB, "part too large", 413)
        upload.parts[number] = (f'"{number}-{zlib.crc32(body):08x}"', body)
        return Reply(200, {"ETag": upload.parts[number][0]})

    def _complete(self, path: str, request: Request, body: bytes) -> Reply:
        upload = self._upload(path, request)
        _require(request.headers.get("Content-Type") == "application/json", "the body must be JSON")
        try:
            listed = sorted((part["part_number"], part["etag"]) for part in json.loads(body)["parts"])
        except (ValueError, KeyError, TypeError):
            raise Refusal(400, "malformed list of parts") from None
        _require(listed and len(dict(listed)) == len(listed), "list each part once")
        _require(all(upload.parts.get(number, (None,))[0] == etag for number, etag in listed), "unknown part or ETag")
        contents = [upload.parts[number][1] for number, _ in listed]
        _require(all(len(content) >= 5 * _MIB for content in contents[:-1]), "only the last part may be under 5 MiB")
        etag = self._write(path, b"".join(contents), upload.overwrite, 412)
        del self.open_uploads[request.query["upload_id"]]
        return Reply(200, {"ETag": etag})

    def _abort(self, path: str, request: Request, _: bytes) -> Reply:
        self._upload(path, request)
        del self.open_uploads[request.query["upload_id"]]
        return Reply(200)


def _require(condition: object, message: str, status: int = HTTPStatus.BAD_REQUEST) -> None:
    if not condition:
        raise Refusal(status, message)


def _overwrite(request: Request) -> bool:
    value = request.query.get("overwrite", "true")
    _require(value in ("true", "false"), "overwrite must be true or false")
    return value == "true"


def _endpoint(version: str, url: str) -> dict[str, Any]:
    scheme, hostname = url.split("://")
    address = {"scheme": scheme, "hostname": hostname}
    return {"api": "FILES_API", "api_version": version, **address, "multipart_upload_supported": version == "3.0"}
