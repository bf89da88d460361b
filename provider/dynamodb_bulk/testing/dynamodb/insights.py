"""Contributor Insights: its switches in DynamoDB, and its reports of throttled keys in CloudWatch."""

import base64
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dynamodb_bulk.testing.clock import Clock
from dynamodb_bulk.testing.dynamodb.catalog import Catalog
from dynamodb_bulk.testing.dynamodb.schema import GLOBAL
from dynamodb_bulk.testing.dynamodb.table import Table
from dynamodb_bulk.testing.web.messages import Json, Request, ServiceError

_Subject = tuple[Table, str | None]
"""A table, or one of its global indexes."""


@dataclass(frozen=True)
class _Setting:
    mode: str
    updated_at: float
    rules: dict[str, str]
    """The kind of each rule, by its name."""


class _Event(NamedTuple):
    minute: float
    key: tuple[str, ...]
    times: int


class Insights:
    def __init__(self, catalog: Catalog, clock: Clock) -> None:
        self._catalog = catalog
        self._clock = clock
        self._enabled: dict[_Subject, _Setting] = {}
        self._throttled: defaultdict[_Subject, list[_Event]] = defaultdict(list)

    def note_throttled(self, table: Table, index: str | None, key: Sequence[object], times: int = 1) -> None:
        shown = tuple(base64.b64encode(part).decode() if isinstance(part, bytes) else str(part) for part in key)
        self._throttled[table, index].append(_Event(self._clock.now() // 60 * 60, shown, times))

    def answer(self, request: Request, action: str) -> Json | None:
        if action not in ("DescribeContributorInsights", "UpdateContributorInsights"):
            return None
        body = request.json
        table, index = self._catalog.get(request.region, body.get("TableName")), body.get("IndexName")
        if index and not any(found.name == index and found.group == GLOBAL for found in table.schema.indexes):
            raise ServiceError("ResourceNotFoundException", f"Requested resource not found: Index: {index} not found")
        answer: Json = {"TableName": table.name, **({"IndexName": index} if index else {})}
        if action == "UpdateContributorInsights":
            return answer | self._update((table, index), body)
        if (setting := self._enabled.get((table, index))) is None:
            return answer | {"ContributorInsightsStatus": "DISABLED"}
        return answer | {
            "ContributorInsightsStatus": "ENABLED",
            "ContributorInsightsMode": setting.mode,
            "ContributorInsightsRuleList": list(setting.rules),
            "LastUpdateDateTime": setting.updated_at,
        }

    def report(self, body: Json) -> Json:
        """GetInsightRuleReport."""
        name, limit = body["RuleName"], body.get("MaxContributorCount", 10)
        subject = next((subject for subject, setting in self._enabled.items() if name in setting.rules), None)
        if subject is None:
            raise ServiceError("ResourceNotFoundException", f"The rule {name} does not exist", 404)
        if limit > 25:
            raise ServiceError("InvalidParameterValueException", "MaxContributorCount must not exceed 25 for this rule")
        kind = self._enabled[subject].rules[name]
        labels = _key_names(subject)[: 1 if kind.startswith("PK") else 2]
        start = body["StartTime"] // 60 * 60
        series: defaultdict[tuple[str, ...], Counter[float]] = defaultdict(Counter)
        for minute, key, times in self._throttled[subject] if kind.endswith("T") else ():
            if start <= minute < body["EndTime"] and len(key) >= len(labels):
                series[key[: len(labels)]][minute - (minute - start) % body["Period"]] += times
        rank = max if body.get("OrderBy") == "Maximum" else sum
        hottest = sorted(series, key=lambda key: -rank(series[key].values()))[:limit]
        periods = sorted({at for points in series.values() for at in points}) if body.get("Metrics") else []
        return {
            "KeyLabels": labels,
            "AggregationStatistic": "Sum",
            "AggregateValue": float(sum(points.total() for points in series.values())),
            "ApproximateUniqueCount": len(series),
            "Contributors": [_contributor(key, series[key]) for key in hottest],
            "MetricDatapoints": [
                {"Timestamp": at, "MaxContributorValue": float(max(points[at] for points in series.values()))}
                for at in periods
            ],
        }

    def _update(self, subject: _Subject, body: Json) -> Json:
        if body.get("ContributorInsightsAction") != "ENABLE":
            self._enabled.pop(subject, None)
            return {"ContributorInsightsStatus": "DISABLING"}
        mode = body.get("ContributorInsightsMode", "ACCESSED_AND_THROTTLED_KEYS")
        keys = ("PK", "SK")[: len(_key_names(subject))]
        kinds = [key + counted for key in keys for counted in ("T" if mode == "THROTTLED_KEYS" else "CT")]
        now = self._clock.now()
        suffix = "-".join(filter(None, (subject[0].name, subject[1], str(int(now * 1000)))))
        self._enabled[subject] = _Setting(
            mode, now, {f"DynamoDBContributorInsights-{kind}-{suffix}": kind for kind in kinds}
        )
        return {"ContributorInsightsStatus": "ENABLING", "ContributorInsightsMode": mode}


def _key_names(subject: _Subject) -> list[str]:
    table, index = subject
    key = next((found.key for found in table.schema.indexes if found.name == index), table.schema.key)
    return [part.name for part in key]


def _contributor(key: tuple[str, ...], points: Counter[float]) -> Json:
    return {
        "Keys": key,
        "ApproximateAggregateValue": float(points.total()),
        "Datapoints": [{"Timestamp": at, "ApproximateValue": float(times)} for at, times in sorted(points.items())],
    }
