"""What Airflow's provider discovery reads."""

from typing import Any


def get_provider_info() -> dict[str, Any]:
    return {"package-name": "airflow-provider-dynamodb-bulk", "name": "DynamoDB bulk put", "description": "Bulk put"}
