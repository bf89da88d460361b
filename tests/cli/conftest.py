import json
from typing import NamedTuple

import pytest

from dynamodb_bulk.cli import run
from tests.world import STAGING, TABLE


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(capsys):
    """Runs the command in this process."""

    def call(*arguments):
        try:
            status = run(arguments)
        except SystemExit as error:
            status = error.code
        return Result(status, *capsys.readouterr())

    return call


@pytest.fixture
def target(world):
    """The flags that every load needs."""
    return ["--table", TABLE, "--staging", STAGING, "--if-item-exists", "replace", "--poll-interval", "0.02"]


@pytest.fixture
def source(world):
    return world.file("a.csv", "pk,n\n" + "".join(f"k{number:06d},{number}\n" for number in range(10)))
