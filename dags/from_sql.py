"""
### The result of a query

Streams a query from any SQL connection, with its decimals exact. `if_item_exists="skip"` only inserts: customers who
are in the table already count as `condition_failed`, and keep their items.

It needs a PostgreSQL connection. The query makes up its rows, so any database there will do.
"""

from airflow.sdk import DAG, Param

from dynamodb_bulk import DynamoDBBulkLoad

CUSTOMERS = """
    select n as customer_id, 'customer' || n || '@example.com' as email, round(n * 12.5, 2) as credit
    from generate_series(1, %(count)s::int) as n
"""

with DAG(
    "from_sql",
    doc_md=__doc__,
    tags=["dynamodb-bulk"],
    params={
        "conn_id": Param("postgres_default", type="string"),
        "count": Param(1000, type="integer", minimum=1, description="How many customers."),
        "staging": Param("s3://etl-staging/dynamodb/", type="string", description="Where loads keep their folders."),
    },
) as dag:
    DynamoDBBulkLoad(
        group_id="customers",
        sql=CUSTOMERS,
        parameters={"count": "{{ params.count }}"},
        source_conn_id="{{ params.conn_id }}",
        table_name="Customers",
        staging="{{ params.staging }}",
        if_item_exists="skip",
    )
