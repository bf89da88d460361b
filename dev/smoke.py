"""`python -m dev.smoke s3://BUCKET/PREFIX/`: a few small loads in your own AWS account, checked and then removed."""

import argparse
import json
import secrets
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import boto3

ROWS = 200


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m dev.smoke", description=__doc__)
    parser.add_argument("staging", help="an s3:// location in the table's Region")
    parser.add_argument("--poll-interval", default="10")
    arguments = parser.parse_args()
    bucket, _, prefix = f"{arguments.staging.rstrip('/')}/".removeprefix("s3://").partition("/")
    table = boto3.resource("dynamodb").create_table(
        TableName=f"dynamodb-bulk-smoke-{secrets.token_hex(4)}",
        KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "pk", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    try:
        table.wait_until_exists()
        _loads(table, ["--staging", arguments.staging, "--poll-interval", arguments.poll_interval])
    finally:
        table.delete()
        boto3.resource("s3").Bucket(bucket).objects.filter(Prefix=f"{prefix}{table.name}/").delete()
    print("The smoke test passed.")


def _loads(table, common: list[str]) -> None:
    def load(rows: list[dict], expected: dict[str, int], *flags: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (source := Path(folder, "rows.jsonl")).write_text("\n".join(map(json.dumps, rows)))
            command = [sys.executable, "-m", "dynamodb_bulk.cli", "load", source, "--table", table.name, "--json"]
            done = subprocess.run([*command, "--read-back=all", *common, *flags], stdout=subprocess.PIPE, check=False)
        receipt = json.loads(done.stdout or "{}")
        if done.returncode or receipt["warnings"] or any(receipt["rows"][name] != expected[name] for name in expected):
            sys.exit(f"Expected {expected} from {' '.join(flags)}, and got:\n{done.stdout.decode()}")

    def rows(version: int, count: int = ROWS) -> list[dict]:
        return [{"pk": f"k{n:03d}", "v": version, "text": 'é"\n', "nested": {"l": [0.25, None]}} for n in range(count)]

    newer = ("--if-item-exists=newer", "--version-attribute=v")
    snapshot = ("--if-item-exists=replace", "--changed-only", "--feed=smoke", "--delete-missing")
    load(rows(2, 150), {"written": 150}, *snapshot)
    load(rows(1), {"written": 50, "condition_failed": 150}, *newer)
    load(rows(3), {"written": ROWS}, *newer, "--engine=direct")
    load(rows(3), {"written": ROWS}, *snapshot)
    load(rows(3), {"unchanged": ROWS}, *snapshot)
    live = sorted(table.scan(ConsistentRead=True)["Items"], key=lambda item: item["pk"])
    if live != json.loads(json.dumps(rows(3)), parse_float=Decimal):
        sys.exit("The table does not hold the rows of the last load.")


if __name__ == "__main__":
    main()
