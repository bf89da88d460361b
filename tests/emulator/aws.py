"""Plain boto3 calls that the emulator's tests share."""

import gzip
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from dynamodb_bulk.testing import Emulator

BUCKET, TABLE = "lake", "Orders"
ONE_TRY = Config(retries={"total_max_attempts": 1}, parameter_validation=False)

Json = dict[str, Any]


def item(number: int | str, **attributes: Any) -> Json:
    return {"pk": {"S": "a"}, "sk": {"N": str(number)}, **attributes}


def lines(*records: Json) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def numbered(start: int, stop: int, **fields: Any) -> bytes:
    return lines(*({"Item": item(number), **fields} for number in range(start, stop)))


def nested(containers: int) -> Json:
    value: Json = {"S": "leaf"}
    for _ in range(containers):
        value = {"L": [value]}
    return value


@contextmanager
def refused(code: str, fragment: str = "") -> Iterator[Json]:
    """Expect an error; the dict is filled with its response."""
    response: Json = {}
    with pytest.raises(ClientError) as caught:
        yield response
    response.update(caught.value.response)
    assert response["Error"]["Code"] == code
    assert fragment in response["Error"]["Message"]


class Aws:
    def __init__(self, emulator: Emulator) -> None:
        self.emulator = emulator
        self.faults = emulator.faults
        self.s3 = emulator.client("s3", config=ONE_TRY)
        self.dynamodb = emulator.client("dynamodb", config=ONE_TRY)
        self.cloudwatch = emulator.client("cloudwatch", config=ONE_TRY)

    def close(self) -> None:
        for client in (self.s3, self.dynamodb, self.cloudwatch):
            client.close()

    def upload(self, *objects: bytes) -> None:
        for number, body in enumerate(objects):
            self.s3.put_object(Bucket=BUCKET, Key=f"in/{number}", Body=body)

    def request(self, input: Json | None = None, output: Json | None = None, **members: Any) -> Json:
        reports = ["ERROR", "CONDITION_CHECK_FAILURE"]
        source = {"S3Bucket": BUCKET, "S3KeyPrefix": "in/", "InputFormat": "DYNAMODB_JSON"}
        target = {"S3Bucket": BUCKET, "S3KeyPrefix": "out", "OutputType": reports}
        return {
            "TableName": TABLE,
            "InputS3Configuration": source | (input or {}),
            "OutputS3Configuration": target | (output or {}),
            **members,
        }

    def start(self, **members: Any) -> str:
        answer = self.dynamodb.start_bulk_put_items(**self.request(**members))
        return str(answer["BulkOperationDescription"]["BulkOperationArn"])

    def settled(self, arn: str) -> "Result":
        self.emulator.wait_idle()
        return Result(self, self.dynamodb.describe_bulk_operation(BulkOperationArn=arn)["BulkOperationDescription"])

    def run(self, *objects: bytes, **members: Any) -> "Result":
        self.upload(*objects)
        return self.settled(self.start(**members))

    def numbers(self) -> list[int]:
        return [int(found["sk"]["N"]) for found in self.emulator.items(TABLE)]


class Result:
    """An operation's description, and its output as it was at that moment."""

    def __init__(self, aws: Aws, description: Json) -> None:
        self.description = description
        self.arn = description["BulkOperationArn"]
        self.ending = (description["BulkOperationStatus"], description.get("FailureCode"))
        self.counts = (description["ProcessedItemCount"], description["FailedItemCount"])
        root = f"out/AWSDynamoDB/BulkOperation/123456789012:{self.arn.rpartition('/')[2]}"
        self.files: dict[str, list[Json]] = {}
        for entry in aws.s3.list_objects_v2(Bucket=BUCKET, Prefix=root).get("Contents", ()):
            body = aws.s3.get_object(Bucket=BUCKET, Key=entry["Key"])["Body"].read()
            text = gzip.decompress(body) if entry["Key"].endswith(".gz") else body
            self.files[entry["Key"].removeprefix(root)] = [json.loads(line) for line in text.splitlines()]
        self.errors = self.files.get("-0/output/errors/output-00000.json.gz", [])
        self.conditions = self.files.get("-0/output/condition-check-failures/output-00000.json.gz", [])

    @property
    def manifest(self) -> list[Json]:
        return self.files["/manifest-files.json"]

    @property
    def extents(self) -> list[tuple[str, list[list[int]]]]:
        return [(line["fileProcessingStatus"], line["processedRanges"]) for line in self.manifest]
