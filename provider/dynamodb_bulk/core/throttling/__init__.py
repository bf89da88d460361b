"""Why DynamoDB throttled, whose traffic it was, and what to change."""
