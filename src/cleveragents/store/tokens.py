"""Tokens and browser sign-ins. Only hashes of their secrets are kept."""

from cleveragents.domain.access import Caller, Role, Token
from cleveragents.store.database import Row, Table


class TokenTable(Table):
    def add(self, token: Token, digest: str) -> bool:
        """Store the token. False if its name is taken."""
        sql = "INSERT INTO tokens VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING name"
        return bool(self._value(sql, digest, token.name, token.role.value, token.created_at))

    def list(self) -> list[Token]:
        rows = self._database.rows("SELECT name, role, created_at FROM tokens ORDER BY name")
        return [Token(name, Role(role), created_at) for name, role, created_at in rows]

    def holder(self, digest: str) -> Caller | None:
        rows = self._database.rows("SELECT name, role FROM tokens WHERE digest = ?", [digest])
        return _caller(rows)

    def delete(self, name: str) -> bool:
        return bool(self._value("DELETE FROM tokens WHERE name = ? RETURNING name", name))


class SignInTable(Table):
    def add(self, digest: str, caller: Caller, token: str | None, expires_at: float) -> None:
        """`token` is the hash of the token that was shown, without which the sign-in is void."""
        self._database.rows(
            "INSERT INTO sign_ins VALUES (?, ?, ?, ?, ?)",
            [digest, caller.name, caller.role.value, token, expires_at],
        )

    def holder(self, digest: str, now: float) -> Caller | None:
        sql = (
            "SELECT name, role FROM sign_ins WHERE digest = ? AND expires_at > ? "
            "AND (token IS NULL OR token IN (SELECT digest FROM tokens))"
        )
        return _caller(self._database.rows(sql, [digest, now]))

    def delete(self, digest: str) -> None:
        self._database.rows("DELETE FROM sign_ins WHERE digest = ?", [digest])

    def delete_named(self, name: str) -> bool:
        return bool(self._value("DELETE FROM sign_ins WHERE name = ? RETURNING name", name))

    def delete_expired(self, now: float) -> None:
        self._database.rows("DELETE FROM sign_ins WHERE expires_at <= ?", [now])


def _caller(rows: list[Row]) -> Caller | None:
    return Caller(rows[0][0], Role(rows[0][1])) if rows else None
