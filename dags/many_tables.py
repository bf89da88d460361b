"""
### One load for each of several tables

Maps the task group over a list that is known only at run time. Each table has its own receipt, alert and asset event.
Loads beyond the account's quota of concurrent operations wait for their turn in the triggerer.
"""

from airflow.sdk import DAG, Param, task, task_group

from dynamodb_bulk import DynamoDBBulkLoad

with DAG(
    "many_tables",
    doc_md=__doc__,
    tags=["dynamodb-bulk"],
    params={
        "tables": Param(["Suppliers", "Countries"], type="array", description="Each has a folder in s3://lake/."),
        "staging": Param("s3://etl-staging/dynamodb/", type="string", description="Where loads keep their folders."),
    },
) as dag:

    @task
    def tables(params):
        return [{"table": table, "folder": f"s3://lake/{table.lower()}/"} for table in params["tables"]]

    @task_group
    def each_table(table, folder):
        DynamoDBBulkLoad(
            group_id="load", source=folder, table_name=table, staging="{{ params.staging }}", if_item_exists="replace"
        )

    each_table.expand_kwargs(tables())
