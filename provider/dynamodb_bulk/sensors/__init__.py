from dynamodb_bulk.sensors.operation import DynamoDBBulkOperationSensor
from dynamodb_bulk.sensors.table import DynamoDBTableReadySensor, DynamoDBThrottlingSensor

__all__ = ["DynamoDBBulkOperationSensor", "DynamoDBTableReadySensor", "DynamoDBThrottlingSensor"]
