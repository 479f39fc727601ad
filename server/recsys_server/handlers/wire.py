"""Responses in their wire form, where an explained product takes a fraction of the memory."""

from typing import Any

from google.protobuf.message import Message
from google.protobuf.wrappers_pb2 import BytesValue


class Parts:
    """The responses to a batch's slices. One after another on the wire, they read as one."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._fallback = ""

    def add(self, response: Any) -> None:
        """Lists are joined. Of any other field the last counts, so the first fallback is kept."""
        self._fallback = response.fallback = self._fallback or response.fallback
        self._parts.append(response.SerializeToString())

    def joined(self) -> bytes:
        """The whole batch's response."""
        return b"".join(self._parts)


def serialised(response: Message | bytes) -> bytes:
    """What is sent for whatever a handler returned."""
    return response if isinstance(response, bytes) else response.SerializeToString()


def on_stream(response: Message | bytes) -> Message:
    """A stream's outcome that holds this response, which is always its field 1."""
    return BytesValue(value=serialised(response))
