"""`python -m dev.install_check`: install a wheel and a git URL outside the checkout, and run a DAG's load with each."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from dynamodb_bulk.testing import Emulator

ROOT = Path(__file__).parent.parent
DAG = """
from airflow.sdk import DAG
from dynamodb_bulk import DynamoDBBulkLoad

with DAG("check"):
    DynamoDBBulkLoad("load", source="s3://etl/a.csv", table_name="Orders", staging="s3://etl/staging/",
                     if_item_exists="replace", poll_interval=0.2)
"""


def main() -> None:
    uv = Path(sys.executable).with_name("uv")
    with tempfile.TemporaryDirectory() as folder:
        _run(uv, "build", "--wheel", "--out-dir", folder, ROOT)
        for label, requirement in {"wheel": next(Path(folder).glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}.items():
            home = Path(folder, label)
            _run(uv, "venv", "--python", sys.executable, home / "venv")
            _run(uv, "pip", "install", "--python", home / "venv/bin/python", requirement)
            _try_out(home)
            print(f"{label}: installed, listed as a provider, and loaded through the command and a DAG.")


def _try_out(home: Path) -> None:
    (home / "dags").mkdir()
    (home / "dags/check.py").write_text(DAG)
    (home / "b.csv").write_text("pk\nb\n")
    with Emulator() as emulator:
        emulator.create_bucket("etl")
        emulator.create_table("Orders", "pk:S")
        emulator.client("s3").put_object(Bucket="etl", Key="a.csv", Body=b"pk\na\n")
        environment = {"PATH": os.defpath, "HOME": str(home), "AIRFLOW_HOME": str(home), **emulator.environment()}
        environment |= {
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW_CONN_AWS_DEFAULT": "aws://",
            "DO_NOT_TRACK": "1",
        }

        def installed(program: str, *arguments: str) -> str:
            return _run(home / "venv/bin" / program, *arguments, env=environment, cwd=home)

        if "airflow-provider-dynamodb-bulk" not in installed("airflow", "providers", "list", "--output=plain"):
            sys.exit("Airflow does not list the provider.")
        installed("airflow", "db", "migrate")
        installed("airflow", "dags", "test", "check")
        options = ("--table=Orders", "--staging=s3://etl/staging/", "--if-item-exists=skip", "--poll-interval=0.2")
        installed("dynamodb-bulk", "load", "b.csv", *options)
        if emulator.items("Orders") != [{"pk": {"S": "a"}}, {"pk": {"S": "b"}}]:
            sys.exit("The table does not hold both rows.")


def _run(*command: object, **settings: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **settings)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
    return done.stdout


if __name__ == "__main__":
    main()
