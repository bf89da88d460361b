"""The ways in which an operation ends early."""

from dynamodb_bulk.testing.web.messages import ServiceError

_MESSAGES = {
    "ConcurrentOperationsLimitExceeded": "The maximum number of concurrent bulk operations has been reached",
    "DynamoDBAccessDeniedException": "The caller is not authorized to perform dynamodb:BulkPutItems on the table",
    "DynamoDBResourceNotFoundException": "Requested resource not found",
    "InputObjectTooLarge": "An input object is larger than the maximum allowed size",
    "ObjectModifiedInS3DuringImport": "An S3 object was modified while the operation was running",
    "RequestCancelled": "The request was cancelled",
    "ResourceInUseException": "The table cannot be used because another bulk operation is in progress",
    "S3AccessDenied": "Access Denied",
    "S3ObjectsCountLimitExceeded": "The input has more objects than the maximum allowed",
    "SizeLimitExceeded": "The input is larger than the maximum allowed size",
    "Timeout": "The operation exceeded the maximum processing time",
    "ValidationException": "Some of the items failed validation checks and were not ingested",
}

NEVER_RAN = frozenset({"ResourceInUseException", "ConcurrentOperationsLimitExceeded"})
"""Codes of operations that were turned away before they read anything."""
BEFORE_LISTING = frozenset(
    {"S3AccessDenied", "S3BucketOwnedByUnexpectedAccount", "S3NoSuchBucket", "S3ObjectsCountLimitExceeded"}
)
"""Codes that leave no manifest when they come before the first record."""


class Failure(Exception):
    def __init__(self, code: str, message: str | None = None) -> None:
        self.code = code
        self.message = message or _MESSAGES.get(code, f"The operation failed with {code}")
        super().__init__(self.message)

    @classmethod
    def from_s3(cls, error: ServiceError, lead: str = "") -> "Failure":
        tail = f"(Service: Amazon S3; Status Code: {error.status}; Error Code: {error.code}; Request ID: EMULATOR)"
        return cls(f"S3{error.code}", f"{lead}{error.message} {tail}")
