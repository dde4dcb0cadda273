"""Passes SIGTERM on to the workers, which would otherwise be killed and leave their servers."""

import os
import signal
from contextlib import suppress

import execnet

_workers: list[int] = []


def pytest_xdist_newgateway(gateway: execnet.Gateway) -> None:
    _workers.append(gateway.remote_exec("import os; channel.send(os.getpid())").receive())
    signal.signal(signal.SIGTERM, _interrupt)


def _interrupt(*_: object) -> None:
    for pid in _workers:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    raise KeyboardInterrupt
