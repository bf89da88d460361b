"""Many runs that want one table."""

from tests.world import counts

DAYS = range(1, 11)
MANUAL = 55  # a version between the fifth day's and the sixth's


def snapshot(version):
    return [{"pk": "shared", "n": version}, {"pk": f"only-{version:03d}", "n": version}]


def test_ten_backfill_runs_queue_without_workers_behind_a_manual_run_and_the_newest_data_wins(api, scene):
    load = scene("backfilled")
    for day in DAYS:
        load.write(f"202601{day:02d}T000000/part", snapshot(10 * day))
    load.write("20260105T120000/part", snapshot(MANUAL))
    load.faults.next_operation(table=load.name, hold=True)

    api.wait_for_dag(load.name)
    dates = {"from_date": "2026-01-01T00:00:00Z", "to_date": "2026-01-10T00:00:00Z"}
    api.post("backfills", dag_id=load.name, run_backwards=True, max_active_runs=10, **dates)
    backfills = api.runs(load.name)
    api.wait("the first operation", load.operations, *backfills)
    runs = [*backfills, api.trigger(load.name, "2026-01-05T12:00:00Z")]

    # Eleven waiting tasks, on workers that have four slots between them.
    for run in runs:
        run.wait_for("put", "deferred")
    busy = api.get(f"dags/{load.name}/dagRuns/~/taskInstances", state=["scheduled", "queued", "running"])
    assert (len(runs), busy["task_instances"], load.statuses()) == (11, [], ["IN_PROGRESS"])

    load.faults.release()
    for run in runs:
        run.ends("success")

    assert (load.statuses(), load.alerts()) == (["COMPLETED"] * 11, [])
    order = [int(each.items[0]["n"]["N"]) for each in load.operations()]
    assert order[1:] == [MANUAL, *(10 * day for day in DAYS if 10 * day != order[0])]
    assert load.items() == [*(snapshot(version)[1] for version in sorted(order)), {"pk": "shared", "n": 100}]
    versions = [int(each.item["n"]["N"]) for each in load.emulator.writes(load.name) if each.key == ("shared",)]
    assert versions == sorted(versions)
    assert sum(counts(run.xcom("finish")).get("condition_failed", 0) for run in runs) == 11 - len(versions) > 0
