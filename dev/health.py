"""A health check that does not pay for importing Airflow: `python -m dev.health URL [COMPONENT]`."""

import json
import sys
from urllib.request import ProxyHandler, build_opener


def problem(url: str, component: str | None = None) -> str | None:
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=10) as response:
            status = json.load(response)[component]["status"] if component else "healthy"
    except OSError as error:
        return f"{url}: {error}"
    return None if status == "healthy" else f"{component} is {status}"


if __name__ == "__main__":
    sys.exit(problem(*sys.argv[1:]))
