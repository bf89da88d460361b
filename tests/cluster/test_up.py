"""`python -m dev.up`, as a person runs it."""

import os
import re
import signal
import sys

import psutil
import pytest
import requests

from dev import compose
from dev.loopback import free_port
from dev.process import Process
from dynamodb_bulk.testing import Emulator


@pytest.mark.cluster
def test_it_serves_the_ui_on_loopback_ignores_the_users_profile_and_leaves_nothing_behind(tmp_path):
    command = [sys.executable, "-m", "dev.up", "--port", str(free_port())]
    users = {**os.environ, "AWS_PROFILE": "absent", "TMPDIR": str(tmp_path)}
    up = Process(command, tmp_path / "up.log", cwd=compose.ROOT, env=users)
    try:
        up.wait_until(lambda: "Ctrl-C" in up.log.read_text())
        ui, aws = re.findall(r"http://\S+", up.log.read_text())
        assert "<title>Airflow" in requests.get(ui, timeout=60).text
        assert Emulator.connect(aws).items("Products") == []  # seeded, or it would raise
        family = {each.pid for each in up.family()}
        listening = [each.laddr for each in psutil.net_connections() if each.pid in family and each.status == "LISTEN"]
        assert {f"http://{ip}:{port}" for ip, port in listening} == {ui, aws}

        up.send(signal.SIGINT)
        up.wait_until(lambda: up.exit_code is not None)

        assert (up.exit_code, up.family(), list(tmp_path.glob("dynamodb-bulk-dev-*"))) == (0, [], [])
    finally:
        up.end()
