"""The command's way to AWS and to files: boto3's usual credentials and endpoint."""

from functools import cache
from typing import TYPE_CHECKING, Any

from dynamodb_bulk.core.aws import CONNECTIONS, Aws
from dynamodb_bulk.core.errors import SourceError

if TYPE_CHECKING:
    from dynamodb_bulk.core.sources.base import FileSystem
    from dynamodb_bulk.core.staging.job import Input


def connect(region: str | None) -> Aws:
    """boto3 is imported at the first call, so staging for a `--key` needs none of it."""

    def make_client(service: str) -> Any:
        import boto3
        from botocore.config import Config

        return boto3.Session(region_name=region).client(service, config=Config(max_pool_connections=CONNECTIONS))

    return Aws(make_client)


def files(paths: list[str], aws: Aws) -> "Input":
    from dynamodb_bulk.core.sources.filesystems import LocalFiles, S3Files
    from dynamodb_bulk.core.staging.job import Input

    @cache
    def filesystem(scheme: str) -> "FileSystem":
        if scheme not in ("", "file", "s3"):
            raise SourceError(f"The command reads local and s3:// sources. {scheme}:// needs an Airflow connection.")
        return S3Files(aws.s3) if scheme == "s3" else LocalFiles()

    return Input(paths, lambda path: filesystem(path.partition("://")[0] if "://" in path else ""))
