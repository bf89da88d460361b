"""The least IAM rights that a load needs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from re import split, sub
from typing import Any

from dynamodb_bulk.core.options import Options
from dynamodb_bulk.core.s3 import split_uri

Policy = dict[str, Any]
_BULK = ("StartBulkOperation", "DescribeBulkOperation", "CancelBulkOperation", "ListBulkOperations")
_WRITE = ["s3:PutObject", "s3:AbortMultipartUpload"]


@dataclass(frozen=True)
class Needs:
    table: str
    region: str
    account: str
    role: str
    sources: Sequence[str]
    staging: str
    options: Options
    in_place: bool = False
    table_key: str | None = None

    @property
    def partition(self) -> str:
        return (
            "aws-cn" if self.region.startswith("cn-") else "aws-us-gov" if self.region.startswith("us-gov-") else "aws"
        )


def policies(needs: Needs) -> dict[str, Policy]:
    """The role's policy, and the statements that other accounts must add to their buckets and keys."""
    own = list(_table_statements(needs))
    theirs: defaultdict[str, list[Policy]] = defaultdict(list)
    principal = {"Principal": {"AWS": f"arn:{needs.partition}:iam::{needs.account}:role/{needs.role}"}}
    for bucket, owner, statement in _bucket_statements(needs):
        own.append(statement)
        if owner not in (None, needs.account):
            theirs[f"the bucket {bucket} in {owner}"].append({**statement, **principal})
    keys = (("TableKey", needs.table_key, []), ("StagingKey", needs.options.sse_kms_key_id, ["kms:GenerateDataKey"]))
    for name, key, more in keys:
        if key:
            arn = (
                key if key.startswith("arn:") else f"arn:{needs.partition}:kms:{needs.region}:{needs.account}:key/{key}"
            )
            own.append(_allow(name, ["kms:Decrypt", *more], arn))
            if arn.split(":")[4] != needs.account:
                theirs[f"the key {arn}"].append({**own[-1], "Resource": "*", **principal})
    return {owner: {"Version": "2012-10-17", "Statement": each} for owner, each in {"the role": own, **theirs}.items()}


def _table_statements(needs: Needs) -> Iterator[Policy]:
    options, prefix = needs.options, f"arn:{needs.partition}:dynamodb:{needs.region}:{needs.account}"
    table = f"{prefix}:table/{needs.table}"
    actions = ["DescribeTable", "DescribeTimeToLive", "BatchGetItem"]
    actions += ["BulkPutItems"] if options.engine == "bulk" else ["BatchWriteItem", "PutItem"]
    actions += ["BatchWriteItem"] * (options.delete_missing and options.engine == "bulk")
    yield _allow("Table", [f"dynamodb:{each}" for each in actions], table)
    # The direct engine starts no operation, but waits for those of other loads.
    bulk = _BULK if options.engine == "bulk" else _BULK[1::2]
    yield _allow("BulkOperations", [f"dynamodb:{each}" for each in bulk], f"{prefix}:bulk-operation/*")
    yield _allow("HotKeys", ["dynamodb:DescribeContributorInsights"], [table, f"{table}/index/*"])
    rules = (
        f"arn:{needs.partition}:cloudwatch:{needs.region}:{needs.account}:insight-rule/DynamoDBContributorInsights-*"
    )
    yield _allow("HotKeyReports", ["cloudwatch:GetInsightRuleReport"], rules)
    yield _allow("Throttling", ["cloudwatch:GetMetricData", "dynamodb:DescribeLimits"], "*")  # neither takes a resource


def _bucket_statements(needs: Needs) -> Iterator[tuple[str, str | None, Policy]]:
    options, everything = needs.options, ["s3:GetObject", *_WRITE, "s3:DeleteObject"]
    places = [("Staging", f"{needs.staging.rstrip('/')}/{needs.table}/", everything, options.staging_bucket_owner)]
    for number, source in enumerate((each for each in needs.sources if each.startswith("s3://")), 1):
        places.append((f"Source{number}", split(r"[*?\[{]", source)[0], ["s3:GetObject"], options.input_bucket_owner))
    if options.output:
        places.append(("Output", options.output, everything, options.output_bucket_owner))
    if options.publish_to and options.publish_to.startswith("s3://"):
        places.append(("Publish", f"{options.publish_to}{needs.table}/", _WRITE, None))
    for name, uri, actions, owner in places:
        bucket, key = split_uri(uri)
        arn, pattern = f"arn:{needs.partition}:s3:::{bucket}", sub(r"([*?$])", r"${\1}", key) + "*"
        yield bucket, owner, _allow(name, actions, f"{arn}/{pattern}")
        if name == "Staging":
            # Without it, S3 answers a read of a ledger that does not exist yet with a denial.
            yield bucket, owner, _allow(f"List{name}", ["s3:ListBucket"], arn)
        elif name != "Publish":
            yield (
                bucket,
                owner,
                {**_allow(f"List{name}", ["s3:ListBucket"], arn), "Condition": {"StringLike": {"s3:prefix": pattern}}},
            )


def _allow(name: str, actions: list[str], resource: str | list[str]) -> Policy:
    return {"Sid": name, "Effect": "Allow", "Action": actions, "Resource": resource}
