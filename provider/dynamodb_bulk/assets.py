"""The `dynamodb://` asset of a table."""

from urllib.parse import SplitResult

from airflow.sdk import Asset


def dynamodb_asset(table_name: str) -> Asset:
    """The asset that a complete load into this table updates. Schedule a DAG on it to run after each."""
    return Asset(f"dynamodb://{table_name.rpartition('table/')[2]}")


def sanitize_uri(uri: SplitResult) -> SplitResult:
    if not uri.netloc:
        raise ValueError("A DynamoDB asset is written dynamodb://TABLE.")
    return uri
