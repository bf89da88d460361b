"""
### Direct writes that mind the application

`engine="direct"` uses ordinary writes: for global tables, Regions without bulk put, and small urgent loads. Those share
the table's capacity with the application, so this DAG waits until CloudWatch shows the table calm, and caps its rate.

If DynamoDB throttles all the same, the load slows down and finishes. The run stays green, and the SNS topic is told
what was throttled, why, and the remedy.
"""

from airflow.providers.amazon.aws.notifications.sns import SnsNotifier
from airflow.sdk import DAG, Param

from dynamodb_bulk import DynamoDBBulkLoad, DynamoDBThrottlingSensor

with DAG(
    "throttling_alerts",
    doc_md=__doc__,
    tags=["dynamodb-bulk"],
    params={
        "max_write_units": Param(500, type="integer", minimum=1, description="A second, table and indexes together."),
        "topic": Param("arn:aws:sns:us-east-1:123456789012:dynamodb-loads", type="string"),
        "staging": Param("s3://etl-staging/dynamodb/", type="string", description="Where loads keep their folders."),
    },
) as dag:
    calm = DynamoDBThrottlingSensor(task_id="wait_until_calm", table_name="Prices", window="10m", timeout=3600)
    calm >> DynamoDBBulkLoad(
        group_id="prices",
        source="s3://lake/prices/prices.csv",
        types={"price": "N"},
        table_name="Prices",
        staging="{{ params.staging }}",
        if_item_exists="replace",
        engine="direct",
        max_write_units="{{ params.max_write_units }}",
        throttle_alert_after=0,
        notifiers=[
            SnsNotifier(target_arn="{{ params.topic }}", subject="{{ alert.subject }}", message="{{ alert.message }}")
        ],
    )
