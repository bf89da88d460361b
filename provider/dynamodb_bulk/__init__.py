"""Load data into a live DynamoDB table with bulk put."""

__version__ = "0.1.0"
