"""Addresses that only this machine can reach."""

import socket

HOST = "127.0.0.1"
_given: set[int] = set()


def free_port() -> int:
    """Never the same one twice, since the first may not have been bound yet."""
    while True:
        with socket.socket() as probe:
            probe.bind((HOST, 0))
            port = int(probe.getsockname()[1])
        if port not in _given:
            _given.add(port)
            return port


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def hostname() -> str:
    """Airflow's `hostname_callable`. Its default asks DNS."""
    return HOST
