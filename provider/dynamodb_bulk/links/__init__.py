"""Buttons on a task's page in Airflow's UI."""

from typing import Any, ClassVar

from airflow.sdk import BaseOperatorLink


class _ConsoleLink(BaseOperatorLink):
    """Airflow asks for each link in the worker when a task ends or defers, and the operator knows them by then."""

    target: ClassVar[str]

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return str(getattr(operator, "links", {}).get(self.target, ""))


class TableLink(_ConsoleLink):
    name = "DynamoDB table"
    target = "table"


class LoadFolderLink(_ConsoleLink):
    name = "Load folder"
    target = "folder"


class ReportLink(_ConsoleLink):
    name = "Load report"
    target = "report"
