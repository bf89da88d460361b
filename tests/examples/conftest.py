import runpy

import pytest

from dev.seed import seed
from tests.dag_runs import airflow_database, dag, run_dag
from tests.servers import postgres

__all__ = ["airflow_database", "dag", "postgres", "run_dag"]


@pytest.fixture
def example(request, world, run_dag, monkeypatch):
    """Runs the DAG that the test is named after against the seeded emulator, without a logical date."""
    monkeypatch.setenv("AIRFLOW__DYNAMODB_BULK__POLL_INTERVAL", "0.05")
    seed(world.emulator.client, product_count=300)
    files = (request.config.rootpath / "dags").glob("*.py")
    (path,) = (each for each in files if request.node.name.startswith(f"test_{each.stem}_"))

    def run(**params):
        dag = runpy.run_path(str(path))["dag"]
        assert (dag.dag_id, bool(dag.doc_md), bool(dag.params)) == (path.stem, True, True)
        ended = run_dag(dag, logical_date=None, run_conf=params)
        assert [each.task_id for each in ended.run.get_task_instances() if each.try_number > 1] == []
        return ended

    return run
