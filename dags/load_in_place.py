"""
### Input that is already DynamoDB JSON

When another job has written DynamoDB JSON or Ion, one task loads it from where it is, with the same receipt and
resubmission. The input is read once to count its records and to look for duplicate keys, and is never changed or
deleted. Each record replaces its item, unless it carries a condition of its own.
"""

from airflow.sdk import DAG, Param

from dynamodb_bulk import DynamoDBBulkPutOperator

with DAG(
    "load_in_place",
    doc_md=__doc__,
    tags=["dynamodb-bulk"],
    params={
        "input": Param("s3://lake/sessions/", type="string", description="A prefix that holds nothing but the input."),
        "staging": Param("s3://etl-staging/dynamodb/", type="string", description="Where loads keep their folders."),
    },
) as dag:
    DynamoDBBulkPutOperator(
        task_id="put", input="{{ params.input }}", table_name="Sessions", staging="{{ params.staging }}"
    )
