import os

import pytest

from dynamodb_bulk.hooks.databricks_volume import DatabricksVolumeHook
from dynamodb_bulk.testing.files_api import FilesApi


@pytest.fixture
def api(databricks_files_api: FilesApi, monkeypatch: pytest.MonkeyPatch) -> FilesApi:
    for name in list(os.environ):
        if name.startswith("DATABRICKS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AIRFLOW_CONN_DATABRICKS_DEFAULT", databricks_files_api.connection)
    return databricks_files_api


@pytest.fixture
def hook(api: FilesApi) -> DatabricksVolumeHook:
    return DatabricksVolumeHook()
