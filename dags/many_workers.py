"""
### Staging on several workers

`workers` shares the source's files and row groups out among mapped tasks. Duplicates and reject limits are still exact
across all of them, and a task that fails is retried alone. It pays for sources that take one worker many minutes.
"""

from airflow.sdk import DAG, Param

from dynamodb_bulk import DynamoDBBulkLoad

with DAG(
    "many_workers",
    doc_md=__doc__,
    tags=["dynamodb-bulk"],
    params={
        "source": Param("s3://lake/events/*.parquet", type="string"),
        "staging": Param("s3://etl-staging/dynamodb/", type="string", description="Where loads keep their folders."),
    },
) as dag:
    DynamoDBBulkLoad(
        group_id="events",
        source="{{ params.source }}",
        table_name="Events",
        staging="{{ params.staging }}",
        if_item_exists="replace",
        workers=2,
    )
