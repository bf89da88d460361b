from collections.abc import Iterator

import pytest

from dynamodb_bulk.testing import Emulator
from tests.emulator.aws import BUCKET, TABLE, Aws


@pytest.fixture(scope="session")
def _aws(_dynamodb_emulator_server: Emulator) -> Iterator[Aws]:
    # Clients take longer to make than most of these tests take to run.
    aws = Aws(_dynamodb_emulator_server)
    yield aws
    aws.close()


@pytest.fixture
def aws(_aws: Aws, dynamodb_emulator: Emulator) -> Aws:
    dynamodb_emulator.create_bucket(BUCKET)
    dynamodb_emulator.create_table(TABLE)
    return _aws
