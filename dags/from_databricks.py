"""
### Through a Databricks volume

Uploads a file to a Unity Catalog volume, loads the table from there, and publishes the receipt and any rejects to the
same volume, where the lakehouse can query them.

It needs the `databricks` extra and the connection `databricks_default`.
"""

from airflow.sdk import DAG, Param

from dynamodb_bulk import DatabricksVolumeUploadOperator, DynamoDBBulkLoad

with DAG(
    "from_databricks",
    doc_md=__doc__,
    tags=["dynamodb-bulk"],
    params={
        "volume": Param("/Volumes/main/shop/exchange", type="string", pattern="^/Volumes(/[^/]+){3}$"),
        "staging": Param("s3://etl-staging/dynamodb/", type="string", description="Where loads keep their folders."),
    },
) as dag:
    upload = DatabricksVolumeUploadOperator(
        task_id="upload",
        source="s3://lake/recommendations/latest.parquet",
        destination="{{ params.volume }}/recommendations/",
        overwrite=True,
    )
    DynamoDBBulkLoad(
        group_id="recommendations",
        source=upload.output,
        table_name="Recommendations",
        staging="{{ params.staging }}",
        if_item_exists="replace",
        publish_to="{{ params.volume }}/loads/",
    )
