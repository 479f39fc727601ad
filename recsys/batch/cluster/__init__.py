"""The jobs of `recsys.batch.jobs`, on Ray Data. This package needs the `ray` extra."""

import os

# Ray reads these when it is imported, and the processes that it starts inherit them.
os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USAGE_DISABLED": "1",
    # Despite its name, this works everywhere. With it a new node binds to loopback, and Ray does
    # not find its own address by opening a socket towards 8.8.8.8. Joining a cluster still works.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
# Otherwise every run prints an alarming, harmless error about how Ray Data starts its actors.
os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
