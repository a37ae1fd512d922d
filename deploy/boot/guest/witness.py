"""A server that tells the host of each call before it answers. Each tool is one caller's lane."""
import socket
import threading

_host = None
_turn = threading.Lock()


def _arrive(tool, n):
    global _host
    with _turn:
        _host = _host or socket.create_connection(("10.0.2.100", 7000)).makefile("rw")
        print(tool, n, file=_host, flush=True)
        return "recorded " + _host.readline()


def a(n: int) -> str:
    return _arrive("a", n)


def b(n: int) -> str:
    return _arrive("b", n)


def c(n: int) -> str:
    return _arrive("c", n)


def d(n: int) -> str:
    return _arrive("d", n)
