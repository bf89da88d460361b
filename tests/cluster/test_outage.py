"""The triggerer is restarted and the workers are killed, under four loads. One outage serves all, to save its waits."""

import time
from types import SimpleNamespace

import pytest

from tests.cluster.scene import TIDIED, TIDIED_COUNTS, UNTIDY

TIMEOUT = 25  # the execution_timeout of "timed_out"


@pytest.fixture(scope="module")
def outage(api, scene):
    cluster = api.cluster
    loads = [scene(name) for name in ("killed_put", "killed_draft", "restarted", "timed_out")]
    starting, staging, patient, hurried = loads
    faults, runs = starting.faults, {}

    # One task never hears that its operation has started. Another writes its drafts, and cannot say so.
    faults.next_operation(table=starting.name, hold=True, after=40)
    faults.fail_calls("StartBulkPutItems", key_contains=starting.name, after_effect=True, times=None)
    faults.fail_calls("PutObject", key_contains="work/share-1.json", times=None)
    runs[starting], runs[staging] = starting.start(), staging.start(UNTIDY)
    runs[patient] = patient.start_held()
    starting.wait_for_operations(["IN_PROGRESS"], runs[starting])
    runs[staging].wait_for("draft[0]", "success")
    api.wait("the drafts", lambda: has_drafted(staging), runs[staging])
    runs[hurried] = hurried.start_held()  # last, since its time is running
    assert (runs[starting].states()["put"], runs[staging].states()["draft[1]"]) == ("running", "running")
    assert "DescribeBulkOperation" not in starting.calls()

    try:
        cluster.stop("triggerer")
        cluster.kill(*cluster.workers)
        faults.clear()
        cluster.start(*cluster.workers)
        time.sleep(max(0, hurried.operations()[0].description["StartTime"] + TIMEOUT - time.time()))
        assert [load.statuses() for load in (starting, patient, hurried)] == [["IN_PROGRESS"]] * 3
        calls_before = len(hurried.calls())
    finally:
        cluster.start(*(name for name in cluster.services if name not in cluster.processes))

    hurried.wait_for_operations(["CANCELLED"], runs[hurried])
    patient.wait_for_poll(runs[patient])
    runs[starting].wait_for("put", "deferred", try_number=2)
    faults.release()
    return SimpleNamespace(calls_before=calls_before, **{load.name: (load, runs[load]) for load in loads})


def has_drafted(load):
    resources = (each.resource for each in load.emulator.calls)
    return any(load.name in each and each.endswith("work/share-1.json") for each in resources)


def test_a_triggerer_restart_cancels_nothing(outage):
    load, run = outage.restarted

    load.assert_loaded_once(run)

    assert (load.statuses(), load.alerts(), run.tasks()["put"]["try_number"]) == (["COMPLETED"], [], 1)
    assert "CancelBulkOperation" not in load.calls()


def test_an_execution_timeout_holds_while_deferred_and_across_a_triggerer_restart(outage):
    load, run = outage.timed_out

    run.ends("failed")

    load.assert_cancelled_midway()
    assert load.calls()[outage.calls_before] == "CancelBulkOperation"  # the new triggerer's first act
    assert ["The execution_timeout of load.put ran out" in each["message"] for each in load.alerts()] == [True]


def test_a_worker_killed_between_a_start_and_its_answer_leaves_the_operation_to_the_retry(outage):
    load, run = outage.killed_put

    load.assert_loaded_once(run)

    assert (load.statuses(), load.alerts()) == (["COMPLETED"], [])


def test_a_mapped_task_whose_worker_is_killed_retries_alone_and_its_leftovers_are_not_loaded(outage):
    load, run = outage.killed_draft

    load.assert_loaded_once(run, TIDIED, TIDIED_COUNTS)

    assert [name for name, task in run.tasks().items() if task["try_number"] > 1] == ["draft[1]"]
    assert not [key for key in load.staged() if "/work/" in key]
