"""S3 does not name its actions on the wire: they follow from the method, the path and the query."""

from dynamodb_bulk.testing.web.messages import Request

_ON_OBJECTS = {
    ("POST", "uploads"): "CreateMultipartUpload",
    ("PUT", "uploadId"): "UploadPart",
    ("POST", "uploadId"): "CompleteMultipartUpload",
    ("DELETE", "uploadId"): "AbortMultipartUpload",
    ("GET", "uploadId"): "ListParts",
}
_ON_BUCKETS = {
    ("GET", "list-type"): "ListObjectsV2",
    ("GET", "versions"): "ListObjectVersions",
    ("GET", "uploads"): "ListMultipartUploads",
    ("POST", "delete"): "DeleteObjects",
}
_SUBRESOURCES = {
    "lifecycle": "LifecycleConfiguration",
    "notification": "NotificationConfiguration",
    **{
        name: name.title()
        for name in ("acl", "attributes", "cors", "encryption", "location", "policy", "tagging", "versioning")
    },
}
_RENAMED = {"GetBucket": "ListObjects", "PutBucket": "CreateBucket"}
_COPIES = {"PutObject": "CopyObject", "UploadPart": "UploadPartCopy"}


def locate(request: Request) -> tuple[str, str]:
    """The bucket and the key of a path-style request."""
    bucket, _, key = request.path[1:].partition("/")
    return bucket, key


def identify(request: Request) -> tuple[str, str]:
    """The action, and its resource as ``bucket/key`` or ``bucket/prefix``."""
    bucket, key = locate(request)
    if not bucket:
        return "ListBuckets", ""
    named = _ON_OBJECTS if key else _ON_BUCKETS
    action = next((named[request.method, name] for name in request.query if (request.method, name) in named), None)
    if action is None:
        subresource = next((_SUBRESOURCES[name] for name in request.query if name in _SUBRESOURCES), "")
        action = request.method.title() + ("Object" if key else "Bucket") + subresource
        action = _RENAMED.get(action, action)
    if "x-amz-copy-source" in request.headers:
        action = _COPIES.get(action, action)
    path = key or request.query.get("prefix")
    return action, f"{bucket}/{path}" if path else bucket
