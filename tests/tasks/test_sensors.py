"""The sensors, through real DAG runs. A run has several, since most of its time is Airflow's own."""

import threading
import time

import pytest

from dynamodb_bulk import (
    DynamoDBBulkHook,
    DynamoDBBulkOperationSensor,
    DynamoDBTableReadySensor,
    DynamoDBThrottlingSensor,
)
from tests.world import TABLE

RECORDS = b"".join(b'{"Item": {"pk": {"S": "k%d"}}}\n' % number for number in range(5))


@pytest.fixture(params=[True, False], ids=["deferred", "in place"])
def waiting(request):
    return {"deferrable": request.param, "poke_interval": 0.02, "timeout": 60}


@pytest.fixture
def start(world):
    def operation(table, prefix="in/", **script):
        world.write("s3://etl/in/a.json", RECORDS)
        world.emulator.create_table(table, "pk:S")
        world.faults.next_operation(table=table, **script)
        return DynamoDBBulkHook().start(table, input=f"s3://etl/{prefix}", output="s3://etl/out/")["BulkOperationArn"]

    return operation


@pytest.fixture
def after_polls(world):
    """Takes each step once a sensor has polled three times more without it."""
    ended, taken = threading.Event(), []

    def take(action, steps):
        for step in steps:
            enough = sum(each.action == action for each in world.emulator.calls) + 3
            while sum(each.action == action for each in world.emulator.calls) < enough:
                if ended.is_set():
                    return
                time.sleep(0.01)
            taken.append(step)
            step()

    def begin(action, *steps):
        threading.Thread(target=take, args=(action, steps)).start()
        return lambda: len(taken) == len(steps)

    yield begin
    ended.set()


def test_the_operation_sensor_waits_through_failed_polls_for_the_end(world, dag, run_dag, start, after_polls, waiting):
    arn = start("Held", hold=True, after=2)
    world.faults.fail_calls("DescribeBulkOperation", "ThrottlingException", times=2)
    waited = after_polls("DescribeBulkOperation", lambda: None, world.faults.release)
    no_retries = {"retries": {"total_max_attempts": 1}}
    DynamoDBBulkOperationSensor(task_id="wait", operation_arn=arn, botocore_config=no_retries, **waiting)

    assert run_dag(dag).xcom("wait") == {"arn": arn, "status": "COMPLETED", "processed": 5, "failed": 0}
    assert waited()


def test_the_operation_sensor_accepts_only_an_operation_that_wrote_everything(world, dag, run_dag, start):
    errors = start("Errors", reject=[1])
    arns = {"errors": errors, "failed": start("Failed", fail="Timeout", after=2), "empty": start("Empty", "nothing/")}
    world.emulator.wait_idle()
    for name, arn in {**arns, "unknown": errors[:-8] + "0" * 8}.items():
        DynamoDBBulkOperationSensor(task_id=name, operation_arn=arn)
    DynamoDBBulkOperationSensor(task_id="allowed", operation_arn=errors, allow_errors=True)

    assert run_dag(dag).tasks == {**dict.fromkeys([*arns, "unknown"], "failed"), "allowed": "success"}


def test_a_table_is_ready_once_it_exists_and_builds_no_index(world, dag, run_dag, after_polls, waiting):

    def create_it_busy():
        world.emulator.create_table("Later", "pk:S")
        world.faults.index_building("Later", True)

    waited = after_polls("DescribeTable", create_it_busy, lambda: world.faults.index_building("Later", False))
    DynamoDBTableReadySensor(task_id="ready", table_name="{{ 'Later' }}", **waiting)

    assert (run_dag(dag).state, waited()) == ("success", True)


def test_a_table_with_a_running_operation_is_not_ready(dag, run_dag, start):
    start("Held", hold=True)
    DynamoDBTableReadySensor(task_id="ready", table_name="Held", deferrable=False, timeout=0, soft_fail=True)

    assert run_dag(dag).tasks == {"ready": "skipped"}


def test_the_throttling_sensor_tells_throttled_from_calm(world, dag, run_dag, after_polls, waiting):
    reason = "TableWriteKeyRangeThroughputExceeded"
    waited = after_polls("GetMetricData", lambda: world.faults.application_throttling(reason, TABLE, count=5))
    now = {"table_name": TABLE, "deferrable": False, "timeout": 0}
    DynamoDBThrottlingSensor(task_id="throttled", table_name=TABLE, until="throttled", **waiting) >> [
        DynamoDBThrottlingSensor(task_id="calm", **now),
        DynamoDBThrottlingSensor(task_id="calm_enough", threshold="{{ 5 }}", **now),
    ]

    assert run_dag(dag).tasks == {"throttled": "success", "calm": "failed", "calm_enough": "success"}
    assert waited()


def test_a_denied_poll_fails_the_sensor_rather_than_waiting_for_ever(world, dag, run_dag, waiting):
    world.faults.fail_calls("GetMetricData", "AccessDenied", skip=1, times=None)
    DynamoDBThrottlingSensor(task_id="throttled", table_name=TABLE, until="throttled", **waiting)

    assert run_dag(dag).state == "failed"
    assert sum(each.action == "GetMetricData" for each in world.emulator.calls) == 2
