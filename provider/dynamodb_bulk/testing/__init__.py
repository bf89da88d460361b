"""A local stand-in for DynamoDB's bulk put and the AWS services around it."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dynamodb_bulk.testing.emulator import Emulator, serve
    from dynamodb_bulk.testing.files_api import FilesApi
    from dynamodb_bulk.testing.logs import Call, Operation, Record, Write
    from dynamodb_bulk.testing.remote import RemoteEmulator

__all__ = ["Call", "Emulator", "FilesApi", "Operation", "Record", "RemoteEmulator", "Write", "serve"]

# Lazy, because pytest imports this package in every run, also where moto is not installed.
_MODULES = {
    "Call": "logs",
    "Emulator": "emulator",
    "FilesApi": "files_api",
    "Operation": "logs",
    "Record": "logs",
    "RemoteEmulator": "remote",
    "Write": "logs",
    "serve": "emulator",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULES[name] == "emulator" and not (find_spec("moto") and find_spec("flask")):
        raise ImportError(
            "The emulator needs moto's server, which is not installed. "
            "Run: pip install 'airflow-provider-dynamodb-bulk[testing]'"
        )
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
