import json
import os
import signal
import subprocess
import sys
import threading
from decimal import Decimal

import boto3
import pytest
from botocore.exceptions import ConnectionClosedError

from dynamodb_bulk.testing import Emulator
from tests.emulator.aws import BUCKET, ONE_TRY, TABLE, Aws, item, numbered, refused


def test_the_fixture_points_plain_clients_at_the_emulator(dynamodb_emulator: Emulator) -> None:
    dynamodb_emulator.create_table("Sessions", "id:B", ttl="expires")
    ttl = boto3.Session().client("dynamodb").describe_time_to_live(TableName="Sessions")["TimeToLiveDescription"]
    assert ttl == {"TimeToLiveStatus": "ENABLED", "AttributeName": "expires"}
    assert dynamodb_emulator.calls == [("dynamodb", "DescribeTimeToLive", "Sessions")]


def test_the_plugin_loads_without_moto_and_then_names_the_extra() -> None:
    script = (
        "import sys, dynamodb_bulk.testing.plugin\n"
        "assert not {'moto', 'boto3'} & set(sys.modules)\n"
        "sys.modules['moto'] = None\n"
        "from dynamodb_bulk.testing import Emulator"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert "airflow-provider-dynamodb-bulk[testing]" in done.stderr


def test_reset_forgets_everything_and_ends_held_operations(aws: Aws) -> None:
    aws.faults.next_operation(hold=True, after=1)
    arn = aws.run(numbered(0, 3)).arn
    (thread,) = [thread for thread in threading.enumerate() if thread.name.endswith(arn.rpartition("/")[2])]
    aws.faults.fail_calls("*", times=None)
    aws.emulator.reset()

    thread.join(5)
    assert not thread.is_alive()
    assert (aws.emulator.operations, aws.emulator.calls) == ([], [])
    assert aws.s3.list_buckets()["Buckets"] == aws.dynamodb.list_tables()["TableNames"] == []


def test_mistakes_in_a_test_are_named(aws: Aws) -> None:
    with pytest.raises(LookupError, match="no table 'Nope'"):
        aws.emulator.writes("Nope")
    with pytest.raises(ValueError, match="'pk:TEXT' is not a key"):
        aws.emulator.create_table("Other", "pk:TEXT")
    with pytest.raises(ValueError, match="already exists"):
        aws.emulator.create_table(TABLE)
    with pytest.raises(ValueError, match="index="):
        aws.faults.throttle("IndexWriteAccountLimitExceeded", table=TABLE)
    with pytest.raises(RuntimeError, match="not running"):
        Emulator().environment()


@pytest.mark.parametrize("after_effect", [False, True])
def test_a_call_fails_before_or_after_its_effect(aws: Aws, after_effect: bool) -> None:
    aws.faults.fail_calls("PutObject", "SlowDown", key_contains="journal/", skip=1, after_effect=after_effect)
    for key in ("other", "journal/1"):
        aws.s3.put_object(Bucket=BUCKET, Key=key, Body=b"x")
    with refused("SlowDown") as response:
        aws.s3.put_object(Bucket=BUCKET, Key="journal/2", Body=b"x")
    aws.s3.put_object(Bucket=BUCKET, Key="journal/3", Body=b"x")

    assert response["ResponseMetadata"]["HTTPStatusCode"] == 503
    assert aws.s3.list_objects_v2(Bucket=BUCKET)["KeyCount"] == 3 + after_effect
    assert aws.emulator.calls[2] == ("s3", "PutObject", "lake/journal/2")


def test_a_start_can_lose_its_answer(aws: Aws) -> None:
    aws.faults.fail_calls("StartBulkPutItems", after_effect=True, disconnect=True)
    with pytest.raises(ConnectionClosedError):
        aws.start(ClientToken="t")
    assert [aws.start(ClientToken="t")] == [operation.arn for operation in aws.emulator.operations]


def test_a_notification_reaches_a_queue_under_an_assumed_role(aws: Aws) -> None:
    sts = aws.emulator.client("sts", config=ONE_TRY)
    role = {"RoleArn": "arn:aws:iam::123456789012:role/loader", "RoleSessionName": "test"}
    aws.faults.fail_calls("AssumeRole", "AccessDenied")
    with refused("AccessDenied"):
        sts.assume_role(**role)
    access_key = sts.assume_role(**role)["Credentials"]["AccessKeyId"]
    sns, sqs = aws.emulator.client("sns", aws_access_key_id=access_key), aws.emulator.client("sqs")
    topic, queue = sns.create_topic(Name="alerts")["TopicArn"], sqs.create_queue(QueueName="inbox")["QueueUrl"]
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint="arn:aws:sqs:us-east-1:123456789012:inbox")
    sns.publish(TopicArn=topic, Message="hello")

    assert aws.emulator.calls[-1].access_key == access_key
    assert json.loads(sqs.receive_message(QueueUrl=queue)["Messages"][0]["Body"])["Message"] == "hello"


def test_a_remote_handle_does_what_a_local_one_does(aws: Aws) -> None:
    remote = Emulator.connect(aws.emulator.endpoint_url)
    remote.faults.next_operation(reject={1})
    remote.faults.application_throttling("TableReadAccountLimitExceeded", TABLE, keys={("a", Decimal(1)): 2})
    remote.clock.advance(3600)
    aws.dynamodb.put_item(TableName=TABLE, Item=item(9, b={"B": b"\xff"}))
    assert aws.run(numbered(0, 2)).counts == (2, 1)

    assert remote.clock.now() == pytest.approx(aws.emulator.clock.now(), abs=5)
    assert (remote.items(TABLE), remote.writes(TABLE)) == (aws.emulator.items(TABLE), aws.emulator.writes(TABLE))
    assert (remote.operations, remote.calls) == (aws.emulator.operations, aws.emulator.calls)
    with pytest.raises(LookupError, match="no table"):
        remote.items("Nope")
    with pytest.raises(TypeError, match="another process"):
        remote.faults.next_operation(reject=lambda record: True)


def test_serve_prints_its_environment_and_stops_on_a_signal(dynamodb_emulator: Emulator) -> None:
    command = [sys.executable, "-c", "from dynamodb_bulk.testing import serve; serve()"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            url = next(line for line in process.stdout if line.startswith("export AWS_ENDPOINT_URL=")).split("=")[1]
            remote = Emulator.connect(url.strip())
            assert remote.endpoint_url != os.environ["AWS_ENDPOINT_URL"]
            remote.create_table("Remote")
            assert remote.client("dynamodb").list_tables()["TableNames"] == ["Remote"]
            process.send_signal(signal.SIGTERM)
            assert process.wait(10) == 0
        finally:
            process.kill()
