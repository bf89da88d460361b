from dynamodb_bulk.hooks.bulk import DynamoDBBulkHook
from dynamodb_bulk.hooks.databricks_volume import DatabricksVolumeHook

__all__ = ["DatabricksVolumeHook", "DynamoDBBulkHook"]
