"""Stops and records any Python process of the tests that is about to leave this machine."""

import os
import sys

_LOOPBACK = {"127.0.0.1", "::1", "localhost"}


def _watch(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else "localhost"
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in _LOOPBACK:
        with open(os.environ["REFUSED_ADDRESSES"], "a") as record:  # noqa: PTH123
            print(event, host, sys.orig_argv[:3], file=record)
        raise PermissionError(f"{host} is not loopback")


sys.addaudithook(_watch)
