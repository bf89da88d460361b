"""The CPU time of staging with several workers, against one, on a real Celery cluster. The target is at most 1.5x."""

import argparse
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.data import standard
from dev.api import Api
from dev.cluster import Cluster, running
from dynamodb_bulk.testing import Emulator

DAGS = """
from airflow.sdk import DAG

from dynamodb_bulk import DynamoDBBulkLoad

for workers in (1, {workers}):
    with DAG(f"workers_{{workers}}"):
        DynamoDBBulkLoad(
            "load",
            source={source!r},
            table_name="Standard",
            staging="s3://etl/staging/",
            if_item_exists="replace",
            workers=workers,
            put_args={{"queue": "unserved"}},  # so that the run gets no further than staging
        )
"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.workers", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    if arguments.workers < 2:
        parser.error("--workers is compared with one, so it must be at least 2")

    with tempfile.TemporaryDirectory(prefix="benchmark-workers-") as folder:
        home = Path(folder)
        source = standard(home, arguments.rows)
        (dags := home / "dags").mkdir()
        (dags / "workers.py").write_text(DAGS.format(source=str(source), workers=arguments.workers))
        settings = {"AIRFLOW__CORE__DAGS_FOLDER": str(dags), "AIRFLOW__CELERY__WORKER_CONCURRENCY": "1"}
        print("Starting the cluster.", file=sys.stderr)
        with running(home, workers=arguments.workers, settings=settings, seed=False) as cluster:
            api = Api(cluster, patience=3600)
            print(f"{arguments.rows:,} rows, {os.cpu_count()} cores")
            one, many = (stage(api, workers) for workers in (1, arguments.workers))
    print(f"CPU time with {arguments.workers} workers: {many / one:.2f}x that with one (target: at most 1.5x)")


def stage(api: Api, workers: int) -> float:
    emulator = Emulator.connect(api.cluster.emulator_url)
    emulator.reset()
    emulator.create_bucket("etl")
    emulator.create_table("Standard", "pk:S,sk:N")
    api.wait_for_dag(dag_id := f"workers_{workers}")

    before, began = cpu_seconds(api.cluster), time.monotonic()
    run = api.trigger(dag_id)
    api.wait("staging to end", lambda: run.states()["put"] in ("queued", "upstream_failed"), run)
    elapsed, states = time.monotonic() - began, run.states()
    if states["put"] != "queued":
        raise RuntimeError(f"Staging failed.\n{run.story()}")
    time.sleep(2)  # a task reports its success before its process has ended
    cpu = cpu_seconds(api.cluster) - before
    tasks = sum(state == "success" for state in states.values())
    print(f"workers={workers}: {cpu:6.1f} s of CPU in {tasks} task(s), {elapsed:6.1f} s elapsed", flush=True)
    return cpu


def cpu_seconds(cluster: Cluster) -> float:
    """Of the Celery workers and every process that they have run, so start-up, imports and supervision count."""
    total = 0.0
    for name in cluster.workers:
        worker = cluster.processes[name].root
        for process in (worker, *worker.children(recursive=True)):  # also those that have ended and are not yet reaped
            with suppress(psutil.NoSuchProcess):
                used = process.cpu_times()
                total += used.user + used.system + used.children_user + used.children_system
    return total


if __name__ == "__main__":
    main()
