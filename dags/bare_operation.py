"""
### One operation, through the hook

Calls the bulk API itself and waits for the result. Nothing checks the input, accounts for its rows or resubmits them:
`load_in_place` does all that for the same input. The sensor also serves for operations that another system started.
"""

from airflow.sdk import DAG, Param, task

from dynamodb_bulk import DynamoDBBulkHook, DynamoDBBulkOperationSensor

with DAG(
    "bare_operation",
    doc_md=__doc__,
    tags=["dynamodb-bulk"],
    params={
        "input": Param("s3://lake/sessions/", type="string", description="A prefix of gzipped DynamoDB JSON."),
        "output": Param("s3://etl-staging/bare/", type="string", description="Where the service writes its reports."),
    },
) as dag:

    @task
    def start(params):
        hook = DynamoDBBulkHook()
        operation = hook.start("Sessions", input=params["input"], output=params["output"], compression="GZIP")
        return operation["BulkOperationArn"]

    DynamoDBBulkOperationSensor(task_id="wait", operation_arn=start(), poke_interval=10)
