"""moto's own server, for every call that the emulator does not answer itself."""

import io
import sys
from typing import Any
from urllib.parse import unquote

from moto.core.base_backend import BackendDict
from moto.core.model_instances import reset_model_data
from moto.core.request import PRESERVED_HEADER_NAMES_ENVIRON_KEY
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.s3.models import s3_backends
from werkzeug.test import run_wsgi_app

from dynamodb_bulk.testing.web.messages import ACCOUNT, Request, Response

_APP = DomainDispatcherApplication(create_backend_app)


def ask_moto(request: Request) -> Response:
    path, _, query = request.target.partition("?")
    host = request.headers.get("host", "localhost")
    names = {"HTTP_" + name.upper().replace("-", "_"): name for name in request.headers}
    environ: dict[str, Any] = {
        **{variable: request.headers[name] for variable, name in names.items()},
        # WSGI cannot tell an underscore from a dash, and S3 metadata may have either.
        PRESERVED_HEADER_NAMES_ENVIRON_KEY: {variable: name for variable, name in names.items() if "_" in name},
        "REQUEST_METHOD": request.method,
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(path, "latin-1"),
        "QUERY_STRING": query,
        "RAW_URI": request.target,
        "REQUEST_URI": request.target,
        "SERVER_NAME": host.rpartition(":")[0] or host,
        "SERVER_PORT": host.rpartition(":")[2] if ":" in host else "80",
        "SERVER_PROTOCOL": "HTTP/1.1",
        "CONTENT_LENGTH": str(len(request.body)),
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "http",
        "wsgi.input": io.BytesIO(request.body),
        "wsgi.errors": sys.stderr,
    }
    if request.service != "sts":
        # There is one account, also for whoever assumed a role in another.
        environ["HTTP_X_MOTO_ACCOUNT_ID"] = ACCOUNT
    chunks, status, headers = run_wsgi_app(_APP, environ, buffered=True)
    return Response(int(status[:3]), b"".join(chunks), {name.lower(): value for name, value in headers})


def reset_moto() -> None:
    """Empty every service. moto's own reset also forgets the lists of Regions, which are slow to rebuild."""
    for _, _, backend in s3_backends.iter_backends():
        backend.reset()  # closes the objects' temporary files
    services: list[Any] = list(BackendDict._instances)  # type: ignore[misc]
    for service in services:
        for regions in service.values():
            regions.clear()
    reset_model_data()
