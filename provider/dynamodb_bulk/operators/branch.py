"""Choosing what follows the first round."""

from typing import Any

from airflow.sdk import Context
from airflow.sdk.bases.branch import BranchMixIn

from dynamodb_bulk.operators.alert import DynamoDBBulkAlertOperator
from dynamodb_bulk.operators.base import LoadOperator
from dynamodb_bulk.operators.put import DynamoDBBulkResubmitOperator


class DynamoDBBulkBranchOperator(LoadOperator, BranchMixIn):
    """Follow the resubmit task if the first round left rows, else the alert task if there is something to tell.

    It finds the two among the tasks directly after it. Any others there always run.
    """

    picks_resubmit = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._can_skip_downstream = True

    def execute(self, context: Context) -> Any:
        from dynamodb_bulk.core.load.receipt import receipt_of

        with self.explained(context):
            load = self.open_load(context)
        receipt = receipt_of(load.state, load.uri)
        unwanted: tuple[type, ...]
        # Not whenever rows are outstanding: a put that was marked successful by hand was meant to stop.
        if load.state.handed_over and receipt.state == "running":
            self.log.info("%s rows are outstanding, so they are resubmitted.", f"{receipt.rows.outstanding:,}")
            unwanted = (DynamoDBBulkAlertOperator,)
        elif receipt.state != "complete" or receipt.warnings:
            self.log.info("The load is %s, and there is something to tell.", receipt.state)
            unwanted = (DynamoDBBulkResubmitOperator,)
        else:
            self.log.info("The load is complete, and there is nothing to tell.")
            unwanted = (DynamoDBBulkAlertOperator, DynamoDBBulkResubmitOperator)
        return self.do_branch(
            context, [task.task_id for task in self.downstream_list if not isinstance(task, unwanted)]
        )
