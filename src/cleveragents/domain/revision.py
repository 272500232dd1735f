"""One version of a plan's change, and what its checks made of it."""

from typing import Literal

from msgspec import Struct

from cleveragents.domain.change import FileSummary

# The change as the agent left it, what Apply would land, and the three trees of the evidence.
Purpose = Literal["execute", "apply", "before", "tests_alone", "old_tests"]


class Check(Struct, frozen=True):
    """A command that a change must pass. `passed` is None until it has run.

    A configured check runs at the top of the project, and a typed one in the person's `folder`.
    `output` is the part that matters. If there was more, `output_id` finds the whole of it.
    `advice` says what the sandbox kept from a failed one, and how to grant that.
    """

    command: str
    folder: str = "."
    passed: bool | None = None
    output: str = ""
    seconds: float = 0.0
    passed_before: bool | None = None
    output_id: str | None = None
    advice: str | None = None


class CheckRun(Struct, frozen=True):
    """The results of all the checks on one `tree`, whose id covers the environment too."""

    purpose: Purpose
    tree: str | None
    checks: tuple[Check, ...]

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if check.passed is False]


class Evidence(Struct, frozen=True):
    """None is unknown."""

    new_tests_fail_without_change: bool | None = None
    old_tests_pass: bool | None = None


class Revision(Struct, frozen=True, omit_defaults=True):
    """The outline of a change, whose bytes are stored apart.

    | `status` | Meaning |
    |---|---|
    | `partial` | The agent has not finished it. Its next work replaces it. |
    | `finished` | It has been through the checks, and `runs` has their results. |
    | `reopened` | The agent is building the next revision on it. |
    | `set_aside` | A retry began again without it. It is only for reading. |

    `left_out` are ignored files that the agent wrote, and `unplanned` the paths that its strategy
    did not name. `discards` are the paths in which it throws away the person's uncommitted work.
    If it so much as `overwrites_uncommitted` lines, it may hold their only copy. The
    `evidence` comes from the `comparisons`, which are runs of the checks on other trees.
    """

    author: str
    digest: str
    files: tuple[FileSummary, ...] = ()
    report: str = ""
    status: Literal["partial", "finished", "reopened", "set_aside"] = "partial"
    left_out: tuple[str, ...] = ()
    unplanned: tuple[str, ...] = ()
    reasons_to_ask: tuple[str, ...] = ()
    reasons_to_always_ask: tuple[str, ...] = ()
    discards: tuple[str, ...] = ()
    overwrites_uncommitted: bool = False
    runs: tuple[CheckRun, ...] = ()
    comparisons: tuple[CheckRun, ...] = ()
    evidence: Evidence = Evidence()

    @property
    def is_work(self) -> bool:
        """Whether it holds anything for later work to build on."""
        return bool(self.files) and self.status != "set_aside"

    @property
    def failed_in_execute(self) -> bool:
        """Whether it failed its checks as the agent left it. Only an overruling lands it then."""
        return self.status == "finished" and bool(self.runs and self.runs[0].failed)
