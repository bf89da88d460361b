"""The compose file, as far as it can be checked without a Docker engine."""

import subprocess
import sys
from pathlib import Path

import yaml

from dev import compose

SERVICES = yaml.safe_load(compose.FILE.read_text())["services"]
PORTS = {"postgres": 1001, "redis": 1002, "emulator": 1003, "api-server": 1004}


def test_it_fits_the_compose_schema():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec", compose.FILE]
    done = subprocess.run(check, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_ports_are_published_on_loopback_only():
    published = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert sorted(published) == ["127.0.0.1:4566:4566", "127.0.0.1:8080:8080"]


def test_each_service_is_waited_for_in_the_way_that_it_can_answer():
    assert [name for name, service in SERVICES.items() if "healthcheck" not in service] == ["seed", "migrate"]
    for service in SERVICES.values():
        for name, need in service.get("depends_on", {}).items():
            healthy = "healthcheck" in SERVICES[name]
            assert need["condition"] == ("service_healthy" if healthy else "service_completed_successfully")


def test_the_switch_to_real_aws_reaches_airflow_and_never_the_seed(tmp_path):
    (file := tmp_path / "aws.env").write_text("# a comment\nAWS_ACCESS_KEY_ID=key8080\nAWS_SESSION_TOKEN=ab==\n")

    services = compose.services(Path("home"), PORTS, file)

    for name in ("worker", "triggerer"):
        aws = {key: value for key, value in services[name].environment.items() if key.startswith("AWS_")}
        assert aws == {"AWS_ACCESS_KEY_ID": "key8080", "AWS_SESSION_TOKEN": "ab=="}
    seed = services["seed"].environment
    assert (seed["AWS_ENDPOINT_URL"], seed["AWS_ACCESS_KEY_ID"]) == ("http://127.0.0.1:1003", "testing")
