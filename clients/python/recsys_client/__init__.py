"""Clients of the recsys sidecar. Requests and responses are the messages of `recsys_api.v1`."""

from recsys_client.aio import AsyncClient
from recsys_client.connection import Tls
from recsys_client.sync import Client

__all__ = ["AsyncClient", "Client", "Tls"]
