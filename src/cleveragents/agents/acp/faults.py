"""What to tell a person when an ACP agent fails."""

import json
from collections.abc import Sequence

from acp import RequestError

from cleveragents.agents.command import COMMAND_NOT_FOUND
from cleveragents.agents.job import Job
from cleveragents.agents.presets import INSTALL_HINTS, program_of
from cleveragents.domain.agent import AgentSpec
from cleveragents.domain.errors import AgentError
from cleveragents.domain.secrets import redact

LOG_IN = (
    "Log in with the agent's own program, or set its key, then run `cleveragents retry`. "
    "It sees only the variables and folders under `env` and `mounts` in your config."
)
CHECK_LOGIN = "Check its login and model, then run `cleveragents retry`."
LATER = "Wait or raise the quota with its provider, then run `cleveragents retry`."
SMALLER = "Run `cleveragents retry`, or give it a smaller task."
HINTS = {
    RequestError.auth_required().code: LOG_IN,
    RequestError.quota_exceeded().code: LATER,
    RequestError.overloaded().code: LATER,
}
EARLY_ENDS = {
    "max_tokens": ("was cut off at its model's limit on tokens", SMALLER),
    "max_turn_requests": ("reached its own limit on requests", SMALLER),
    "refusal": ("refused the task", "Reword the task, or choose another agent."),
    "cancelled": ("gave up its turn", SMALLER),
    "end_turn": ("ended its turn with no reply", "Check its login and model, then retry."),
}


def answered(spec: AgentSpec, error: RequestError, secrets: Sequence[str]) -> AgentError:
    """The agent answered a call with an error."""
    details = f" {json.dumps(error.data, ensure_ascii=False)}" if error.data else ""
    return AgentError(
        f"The agent {spec.label} failed: {redact(f'{error}{details}', secrets)[:2000]}",
        hint=HINTS.get(error.code, CHECK_LOGIN),
    )


def provider_failed(spec: AgentSpec, reply: str) -> AgentError:
    """The agent ended its turn in the usual way, but had marked it as failed."""
    return AgentError(f"The agent {spec.label} failed: {reply[-2000:]}", hint=CHECK_LOGIN)


def ended_early(spec: AgentSpec, stop_reason: str, reply: str) -> AgentError:
    """The agent ended its turn without finishing."""
    what, hint = EARLY_ENDS[stop_reason]
    return AgentError(f"The agent {spec.label} {what}.\n{reply[-500:]}".strip(), hint=hint)


def broken(job: Job, what: str, last_words: str, exit_code: int | None) -> AgentError:
    """The agent's program is missing, crashed, or does not speak the protocol."""
    spec = job.agent
    hint = f"Check that `{program_of(spec)}` runs as an ACP agent, then run `cleveragents retry`."
    if exit_code == COMMAND_NOT_FOUND:
        what = f"could not start: `{program_of(spec)}`, or a program that it needs, was not found"
        hint = INSTALL_HINTS.get(spec.label, "Install it, and put it on the PATH.")
        if job.sandbox.confined:
            hint += " If it is not on your PATH, list it under `readonly_mounts` in your config."
    return AgentError(f"The agent {spec.label} {what}.\n{last_words}".strip(), hint=hint)
