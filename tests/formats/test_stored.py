"""What an earlier release stored still opens. The files under v1/ are never changed.

They hold a complete snapshot, and the next night's load, caught during its resubmission after a Timeout.
"""

import asyncio
import json
from importlib import import_module
from pathlib import Path

import pytest

from dynamodb_bulk.core.errors import RefusedError
from tests.world import STAGING, TABLE, counts, rows

STORED = Path(__file__).with_name("v1")
TRIGGERS = json.loads((STORED / "triggers.json").read_text())
LOAD = json.loads(TRIGGERS[0][1]["wait"])["load"]
SNAPSHOT = {"changed_only": True, "feed": "catalogue", "ignore_changes": ["day"]}


@pytest.fixture
def stored(world):
    """The emulator as it was, except that it has forgotten the operation, as the service does after 90 days."""
    was = json.loads((STORED / LOAD.removeprefix("s3://etl/") / "plan.json").read_text())["table"]["id"]
    now = world.dynamodb.describe_table(TableName=TABLE)["Table"]["TableId"]
    for path in (STORED / "staging").rglob("*.*"):
        world.write(f"s3://etl/{path.relative_to(STORED)}", path.read_bytes().replace(was.encode(), now.encode()))
    for item in json.loads((STORED / "items.json").read_text()):
        world.put_item(**item)
    ledger = json.loads(world.read(f"{STAGING}{TABLE}/ledger.json"))
    world.clock.advance(max(0, ledger["turn"]["at"] + 91 * 86_400 - world.clock.now()))
    return world


def test_a_stored_load_resumes_where_it_stopped(stored):
    receipt = stored.resume(LOAD)

    assert (receipt.state, counts(receipt)) == ("complete", {"read": 8, "written": 4, "unchanged": 2, "rejected": 2})
    assert len(stored.sent_keys()) == 3
    assert [item["n"] for item in stored.items()] == [0, 1, 3, 4, 5, 6, 7]
    assert sum("changed" in item for item in stored.items()) == 4


def test_stored_fingerprints_and_indexes_still_match(stored):
    assert counts(stored.load(rows(8, day=3), **SNAPSHOT)) == {"read": 8, "unchanged": 2, "written": 6}


def test_stored_rejects_load_as_a_repair(stored):
    assert counts(stored.load(f"{LOAD}rejects/", max_rejects=1)) == {"read": 2, "written": 1, "rejected": 1}


@pytest.mark.parametrize(("path", "arguments"), TRIGGERS, ids=["load", "probe"])
def test_a_stored_trigger_runs(stored, path, arguments):
    module, _, name = path.rpartition(".")
    trigger = getattr(import_module(module), name)(**arguments)

    async def first_event():
        return await anext(trigger.run())

    assert "error" not in asyncio.run(first_event()).payload
    assert {"DescribeBulkOperation", "ListBulkOperations"} & {each.action for each in stored.emulator.calls}


@pytest.mark.parametrize("name", ["plan.json", "journal/00000001.json", "../ledger.json"])
def test_a_format_from_a_later_release_is_refused(stored, name):
    uri = f"{STAGING}{TABLE}/ledger.json" if "ledger" in name else LOAD + name
    stored.write(uri, json.dumps({**json.loads(stored.read(uri)), "version": 99}).encode())

    with pytest.raises(RefusedError, match="format 99"):
        stored.resume(LOAD)
