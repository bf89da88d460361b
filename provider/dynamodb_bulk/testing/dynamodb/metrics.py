"""DynamoDB's CloudWatch metrics, kept in moto with one datapoint a minute."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from moto.cloudwatch.models import MetricDatum, cloudwatch_backends

from dynamodb_bulk.testing.clock import Clock
from dynamodb_bulk.testing.web.messages import ACCOUNT, Json, Request, ServiceError

_STATISTICS: dict[str, Callable[[list[float]], float]] = {
    "Sum": sum,
    "Minimum": min,
    "Maximum": max,
    "SampleCount": len,
    "Average": lambda values: sum(values) / len(values),
}


class Metrics:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._datapoints: dict[tuple[Any, ...], MetricDatum] = {}

    def count(self, region: str, name: str, amount: float, table: str, index: str | None = None, **more: str) -> None:
        minute = self._clock.now() // 60 * 60
        identity = (region, name, minute, table, index, *more.values())
        if identity not in self._datapoints:
            named = {"TableName": table, "GlobalSecondaryIndexName": index, **more}
            dimensions = [{"Name": dimension, "Value": value} for dimension, value in named.items() if value]
            timestamp = datetime.fromtimestamp(minute, UTC).replace(tzinfo=None)  # as moto keeps time
            self._datapoints[identity] = MetricDatum("AWS/DynamoDB", name, 0.0, dimensions, timestamp, "Count")
            cloudwatch_backends[ACCOUNT][region].metric_data.append(self._datapoints[identity])
        self._datapoints[identity].value += amount

    def get_data(self, request: Request) -> Json | None:
        """GetMetricData for plain statistics; None leaves anything else to moto.

        moto does not round the start down to the minute, and visits every period of the window for every query.
        """
        body = request.json
        queries = body.get("MetricDataQueries", [])
        data = cloudwatch_backends[ACCOUNT][request.region].metric_data
        datapoints = [datum for datum in data if isinstance(datum, MetricDatum)]
        simple = all(query.get("MetricStat", {}).get("Stat") in _STATISTICS for query in queries)
        if not simple or len(datapoints) < len(data):
            return None
        if len(queries) > 500:
            raise ServiceError(
                "ValidationError", "The collection MetricDataQueries must not have a size greater than 500."
            )
        if body["StartTime"] >= body["EndTime"]:
            raise ServiceError("ValidationError", "The parameter StartTime must be less than parameter EndTime.")
        results = [_result(query, datapoints, body) for query in queries if query.get("ReturnData", True)]
        return {"MetricDataResults": results, "Messages": []}


def _result(query: Json, datapoints: list[MetricDatum], body: Json) -> Json:
    metric, period, statistic = (query["MetricStat"][member] for member in ("Metric", "Period", "Stat"))
    dimensions = {entry["Name"]: entry["Value"] for entry in metric.get("Dimensions", ())}
    start = body["StartTime"] // 60 * 60
    periods = defaultdict(list)
    for datum in datapoints:
        if (datum.namespace, datum.name) != (metric.get("Namespace"), metric.get("MetricName")):
            continue
        at = datum.timestamp.replace(tzinfo=datum.timestamp.tzinfo or UTC).timestamp()
        if start <= at < body["EndTime"] and {entry.name: entry.value for entry in datum.dimensions} == dimensions:
            periods[at - (at - start) % period].append(datum.value)
    timestamps = sorted(periods, reverse=body.get("ScanBy") != "TimestampAscending")
    return {
        "Id": query["Id"],
        "Label": query.get("Label", metric.get("MetricName")),
        "Timestamps": timestamps,
        "Values": [float(_STATISTICS[statistic](periods[at])) for at in timestamps],
        "StatusCode": "Complete",
    }
