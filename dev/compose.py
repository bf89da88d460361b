"""The services of docker-compose.yaml, with this machine's addresses and folders in place of the containers'."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from dev.loopback import HOST

ROOT = Path(__file__).resolve().parent.parent
FILE = ROOT / "docker-compose.yaml"
PORTS = {"postgres": "5432", "redis": "6379", "emulator": "4566", "api-server": "8080"}
_SWITCH = re.compile(r"\$\{AWS_ENV_FILE:-(.+)\}")


@dataclass(frozen=True)
class Service:
    command: list[str]
    environment: dict[str, str]
    needs: list[str]
    health_check: list[str] | None  # None for a service that runs once


def services(home: Path, ports: Mapping[str, int], aws_env_file: Path | None = None) -> dict[str, Service]:
    """Those that run this project's image, which are the ones with a command."""
    words = {"0.0.0.0": HOST, "/opt/airflow": str(home), "/opt/project": str(ROOT)}
    for name, port in ports.items():
        words |= {f"{host}:{PORTS[name]}": f"{HOST}:{port}" for host in (name, HOST)} | {PORTS[name]: str(port)}
    pattern = re.compile("|".join(map(re.escape, words)))

    def local(text: str) -> str:
        return pattern.sub(lambda match: words[match[0]], text)

    found = {}
    for name, service in yaml.safe_load(FILE.read_text())["services"].items():
        if "command" not in service:
            continue
        switch = _SWITCH.fullmatch(service["env_file"])
        if switch and aws_env_file:
            environment = _read_env(aws_env_file)  # as it is: a secret may hold anything
        else:
            given = _read_env(ROOT / (switch[1] if switch else service["env_file"]))
            environment = {key: local(value) for key, value in given.items()}
        environment |= {key: local(value) for key, value in service.get("environment", {}).items()}
        check = service.get("healthcheck")
        found[name] = Service(
            command=[local(word) for word in service["command"]],
            environment=environment,
            needs=list(service.get("depends_on", ())),
            health_check=[local(word) for word in check["test"][1:]] if check else None,
        )
    return found


def _read_env(path: Path) -> dict[str, str]:
    lines = (line.strip() for line in path.read_text().splitlines())
    pairs = (line.partition("=") for line in lines if line and not line.startswith("#"))
    return {name: value.strip("\"'") for name, _, value in pairs}
