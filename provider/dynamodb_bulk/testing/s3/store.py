"""Direct access to moto's buckets. Callers hold the emulator's lock."""

from moto.s3.exceptions import MissingBucket
from moto.s3.models import FakeBucket, FakeKey, S3Backend, s3_backends

from dynamodb_bulk.testing.web.messages import ACCOUNT, ServiceError


def backend() -> S3Backend:
    return s3_backends[ACCOUNT]["aws"]


def bucket(name: str, owner: str | None = None) -> FakeBucket:
    try:
        found = backend().get_bucket(name)
    except MissingBucket:
        raise ServiceError("NoSuchBucket", "The specified bucket does not exist", 404) from None
    if owner not in (None, ACCOUNT):
        raise access_denied()
    return found


def find(within: FakeBucket, key: str) -> FakeKey | None:
    found = within.keys.get(key)
    return found if isinstance(found, FakeKey) else None  # not a delete marker


def get(within: FakeBucket, key: str) -> FakeKey:
    found = find(within, key)
    if found is None:
        raise ServiceError("NoSuchKey", "The specified key does not exist.", 404)
    return found


def listing(within: FakeBucket, prefix: str) -> list[FakeKey]:
    names = sorted(name for name in within.keys if name.startswith(prefix))
    return [found for name in names if (found := find(within, name))]


def access_denied() -> ServiceError:
    return ServiceError("AccessDenied", "Access Denied", 403)
