"""Callers, their roles, and the choices that take an admin."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import asdict

from cleveragents.domain.agent import Limits
from cleveragents.domain.errors import ForbiddenError
from cleveragents.domain.profile import AutomationProfile


class Role(StrEnum):
    """Each role may do all that the one before it may."""

    VIEWER = "viewer"
    APPROVER = "approver"
    ADMIN = "admin"


class Caller(Struct, frozen=True):
    """Whoever is behind a request. The log records their `name`."""

    name: str
    role: Role

    @property
    def may_answer(self) -> bool:
        return self.role is not Role.VIEWER

    @property
    def is_admin(self) -> bool:
        return self.role is Role.ADMIN

    def require_approver(self, what: str) -> None:
        if not self.may_answer:
            raise ForbiddenError(
                f"A viewer may not {what}.", hint="Use an approver's token, or an admin's."
            )

    def require_admin(self, what: str) -> None:
        if not self.is_admin:
            raise admins_only(what)


class Token(Struct, frozen=True):
    """What is kept of a token, beside the hash of its secret."""

    name: str
    role: Role
    created_at: float


def require_no_looser(wanted: AutomationProfile, allowed: AutomationProfile) -> None:
    if wanted.looser_than(allowed):
        raise admins_only(f"loosen a plan from {allowed.name} to {wanted.name}")


def require_no_higher(wanted: Limits, allowed: Limits) -> None:
    for name, most in asdict(allowed).items():
        asked = getattr(wanted, name)
        if asked != most and (most is None or asked is None):
            raise admins_only(f"change {name}")
        if asked != most and asked > most:
            raise admins_only(f"raise {name} above {most:.12g}")


def admins_only(what: str) -> ForbiddenError:
    return ForbiddenError(f"Only an admin may {what}. Nothing was changed.", hint="Ask an admin.")
