import pytest

from tests.dag_runs import airflow_database, dag, run_dag
from tests.servers import postgres
from tests.world import STAGING, TABLE

__all__ = ["airflow_database", "dag", "postgres", "run_dag"]


@pytest.fixture
def alerts():
    return []


@pytest.fixture
def group(dag, world, alerts):
    """Adds a task group to the DAG, with arguments that most tests share."""
    from dynamodb_bulk import DynamoDBBulkLoad

    def add(**arguments):
        usual = {"table_name": TABLE, "staging": STAGING, "if_item_exists": "replace", "poll_interval": 0.05}
        return DynamoDBBulkLoad(**{"group_id": "orders", "notifiers": [alerts.append], **usual, **arguments})

    return add
