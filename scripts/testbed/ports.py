"""Hands out ports that stay free, however many test processes run side by side."""

import socket
from contextlib import suppress

HOST = "127.0.0.1"
PORTS = range(20_000, 32_768)
"""Below those that the kernel gives to outgoing connections, and to servers that ask for any."""

_reservations: list[socket.socket] = []


def free_port() -> int:
    """A TCP port that no other call returns, in any process, until this process ends.

    So it is still free when a slow server binds it, and while a test has that server stopped.
    The reservation is the UDP port of the same number.
    """
    for port in PORTS:
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        with suppress(OSError), socket.socket() as probe:
            reservation.bind((HOST, port))
            probe.bind((HOST, port))
            _reservations.append(reservation)
            return port
        reservation.close()
    raise RuntimeError(f"every port from {PORTS[0]} to {PORTS[-1]} is taken")
