"""Who may call what. A token of one level also opens the levels below it."""

import hmac
import re
from enum import IntEnum
from pathlib import Path

from recsys_server.errors import ForbiddenError, StartError, UnauthenticatedError
from recsys_server.runtime.listening import read_secret
from recsys_server.settings import Settings

MIN_TOKEN_LENGTH = 16


class Level(IntEnum):
    """What a method needs, from least to most."""

    READ = 0
    WRITE = 1
    ADMIN = 2


class Access:
    """A level without a token of its own asks what the level below it asks."""

    def __init__(self, settings: Settings) -> None:
        files = (settings.token_file, settings.write_token_file, settings.admin_token_file)
        self._tokens = {level: _token(files[level] or "") for level in Level if files[level]}
        self._needed = {
            level: max((held for held in self._tokens if held <= level), default=None)
            for level in Level
        }

    def check(self, level: Level, authorization: str) -> None:
        """Raise unless the `authorization` header opens this level."""
        needed = self._needed[level]
        if needed is None:
            return
        scheme, _, token = authorization.partition(" ")
        given = token.strip().encode() if scheme.lower() == "bearer" else b""
        held = [each for each, known in self._tokens.items() if hmac.compare_digest(known, given)]
        if not held:
            raise UnauthenticatedError("authorization: send 'Bearer TOKEN' with a valid token")
        if max(held) < needed:
            raise ForbiddenError(f"authorization: this needs the {needed.name.lower()} token")


def _token(path: Path | str) -> bytes:
    token = read_secret(path).strip()
    if len(token) < MIN_TOKEN_LENGTH or not re.fullmatch(rb"[!-~]+", token):
        raise StartError(
            f"{path} must hold one token of at least {MIN_TOKEN_LENGTH} ASCII characters, without"
            " spaces. `openssl rand -hex 32` makes one."
        )
    return token
