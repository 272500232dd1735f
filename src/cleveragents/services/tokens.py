"""Who is calling: bearer tokens, the owner's key, and the browser sign-ins made from either."""

import hashlib
import re
import secrets
import time

from cleveragents.domain.access import Caller, Role, Token
from cleveragents.domain.errors import UsageError, unknown_name
from cleveragents.domain.event import AGENT, RUNNER
from cleveragents.services.installation import Installation
from cleveragents.store.tokens import SignInTable, TokenTable

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")
RESERVED = (RUNNER, AGENT)
SIGN_IN_SECONDS = 30 * 24 * 3600


class TokenService:
    """Secrets are 256 random bits, so one round of SHA-256 keeps them as well as any hash would."""

    def __init__(self, installation: Installation) -> None:
        self._installation, self._database = installation, installation.store.database
        self._tokens, self._sign_ins = TokenTable(self._database), SignInTable(self._database)
        # Signs this process's user in as an admin. It is not stored, so it ends with the process.
        self.owner_key = secrets.token_urlsafe()

    def create(self, name: str, role: Role) -> str:
        """Make a token and return its secret, which cannot be read again."""
        if not NAME.fullmatch(name) or name.lower() in RESERVED:
            raise UsageError(
                f"{name!r} cannot be a token's name.",
                hint="Name its holder, in up to 64 letters, digits, `.`, `@` and `-`.",
            )
        secret = f"ca_{secrets.token_urlsafe()}"
        if not self._tokens.add(Token(name, role, time.time()), _digest(secret)):
            raise UsageError(
                f"There is already a token named {name}.",
                hint="Choose another name, or first run `cleveragents token revoke` on that one.",
            )
        return secret

    def list(self) -> list[Token]:
        return self._tokens.list()

    def revoke(self, name: str) -> None:
        """End the token of that name, and every sign-in under it, the owner's included."""
        with self._database.transaction():
            ended = NAME.fullmatch(name) and (
                self._tokens.delete(name) | self._sign_ins.delete_named(name)
            )
        if not ended:
            raise unknown_name("token", name, (token.name for token in self.list()))

    def holder(self, secret: str) -> Caller | None:
        """Whom the secret of a token or of a sign-in stands for."""
        digest = _digest(secret)
        return self._tokens.holder(digest) or self._sign_ins.holder(digest, time.time())

    def sign_in(self, shown: str) -> str | None:
        """A new secret for the holder of a token or of the owner's key. A sign-in earns none."""
        token = _digest(shown)
        is_owner = secrets.compare_digest(token, _digest(self.owner_key))
        owner = self._installation.caller
        if not (caller := owner if is_owner else self._tokens.holder(token)):
            return None
        now, secret = time.time(), secrets.token_urlsafe()
        self._sign_ins.delete_expired(now)
        self._sign_ins.add(
            _digest(secret), caller, None if is_owner else token, now + SIGN_IN_SECONDS
        )
        return secret

    def sign_out(self, secret: str) -> None:
        self._sign_ins.delete(_digest(secret))


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
