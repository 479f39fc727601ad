"""The subcommands that the sidecar adds to `recsys`, through the `recsys.commands` entry point."""

from recsys_server.commands import archive, demo, sidecar

COMMANDS = (
    demo.demo,
    sidecar.serve,
    sidecar.health,
    archive.export,
    archive.backup,
    archive.publish,
    archive.forget,
)
