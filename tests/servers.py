"""Real servers that the tests start on loopback. Import a fixture into a conftest.py to use it."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest


@dataclass(frozen=True)
class Postgres:
    """Any password is accepted."""

    port: int
    host: str = "127.0.0.1"
    user: str = "postgres"
    database: str = "postgres"

    @property
    def uri(self) -> str:
        return f"postgresql://{self.user}@{self.host}:{self.port}/{self.database}"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _unprivileged() -> dict[str, Any]:
    """PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {}
    users = {user.pw_name: user for user in pwd.getpwall()}
    user = users.get("postgres") or users["nobody"]
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = installed[-1] if installed else shutil.which("initdb")
    if not initdb:
        pytest.skip("PostgreSQL's server is not installed (apt-get install postgresql)")
    programs, account, server = Path(initdb).resolve().parent, _unprivileged(), Postgres(free_port())
    # Not under tmp_path, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder, tempfile.TemporaryFile() as log:
        if account:
            os.chown(folder, account["user"], account["group"])
        run: dict[str, Any] = {"cwd": folder, "stdout": log, "stderr": log, **account}
        create = ["-U", server.user, "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([programs / "initdb", "-D", "data", *create], check=True, **run)
        address = ["-h", server.host, "-p", str(server.port)]
        process = subprocess.Popen([programs / "postgres", "-D", "data", "-F", "-k", "", *address], **run)
        try:
            deadline = time.monotonic() + 60
            while subprocess.run([programs / "pg_isready", "-q", "-U", server.user, *address], check=False).returncode:
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"PostgreSQL did not start:\n{log.read().decode()}")
                time.sleep(0.05)
            yield server
        finally:
            process.send_signal(signal.SIGQUIT)
            process.wait()
