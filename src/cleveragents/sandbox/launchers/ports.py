"""Listens on ports of the sandbox's own loopback, and hands the sockets to the outside."""

import _socket
import sys

from . import become


def launch(settings: tuple[int, list[int]], argv: list[str]) -> None:
    handover_fd, ports = settings
    handover = _socket.socket(fileno=handover_fd)
    for port in ports:
        for family, address in ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1")):
            try:
                listener = _socket.socket(family)
                listener.bind((address, port))
            except OSError:
                if family == _socket.AF_INET:
                    raise
                continue  # This machine has no IPv6.
            listener.listen(_socket.SOMAXCONN)
            descriptor = listener.fileno().to_bytes(4, sys.byteorder)
            rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)]
            handover.sendmsg([port.to_bytes(2)], rights)
    handover.close()
    become(argv)
