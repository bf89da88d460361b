"""
### A backfill with a run for each day

Each run loads one day's changes. `if_item_exists="newer"` keeps the latest version of every order, in whatever order
the days run. Runs that meet at the table take turns, and wait in the triggerer.

    airflow backfill create --dag-id backfill_by_day --from-date 2026-01-01 --to-date 2026-01-07

The sample data covers that week. A day without a folder fails its run, since a missing source is never an empty one.
"""

from airflow.sdk import DAG, CronTriggerTimetable, Param

from dynamodb_bulk import DynamoDBBulkLoad

with DAG(
    "backfill_by_day",
    schedule=CronTriggerTimetable("@daily", timezone="UTC"),
    doc_md=__doc__,
    tags=["dynamodb-bulk"],
    params={
        "day": Param("2026-01-01", type="string", format="date", description="The day that a manual run loads."),
        "staging": Param("s3://etl-staging/dynamodb/", type="string", description="Where loads keep their folders."),
    },
) as dag:
    DynamoDBBulkLoad(
        group_id="orders",
        # A manual run may have no logical date, and so no `ds`.
        source="s3://lake/orders/dt={{ params.day if dag_run.run_type == 'manual' else ds }}/",
        table_name="OrderHistory",
        staging="{{ params.staging }}",
        attributes={"PK": "CUST#{customer_id}", "SK": "ORDER#{order_id:08d}"},
        if_item_exists="newer",
        version_attribute="updated_at",
    )
