from dynamodb_bulk.triggers.load import DynamoDBBulkLoadTrigger
from dynamodb_bulk.triggers.probe import DynamoDBProbeTrigger

__all__ = ["DynamoDBBulkLoadTrigger", "DynamoDBProbeTrigger"]
