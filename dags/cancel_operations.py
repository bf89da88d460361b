"""
### Stopping what is being written to a table

Cancels the table's running bulk operations, whoever started them, and waits until they have ended. What they wrote
stays. With none running, there is nothing to do.

A load whose operation is cancelled fails and alerts, and its retries do not start another. Clearing its task, or
`dynamodb-bulk resume`, finishes it after all. To stop a load by its folder, give the operator `load=`.
"""

from airflow.sdk import DAG, Param, task

from dynamodb_bulk import DynamoDBBulkCancelOperator, DynamoDBBulkHook

with DAG(
    "cancel_operations",
    doc_md=__doc__,
    tags=["dynamodb-bulk"],
    params={"table": Param("Products", type="string")},
) as dag:

    @task
    def running(params):
        hook = DynamoDBBulkHook()
        arns = [each["BulkOperationArn"] for each in hook.list() if each["BulkOperationStatus"] == "IN_PROGRESS"]
        return [arn for arn in arns if hook.describe(arn)["TableDetails"][0]["TableName"] == params["table"]]

    DynamoDBBulkCancelOperator.partial(task_id="cancel").expand(operation_arn=running())
