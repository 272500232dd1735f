"""The command agent: a codemod, or any agent that has a command line."""

from msgspec.structs import replace

from cleveragents.agents.job import Job
from cleveragents.domain.agent import Strategy
from cleveragents.domain.errors import AgentError

COMMAND_NOT_FOUND = 127
NOT_ON_THE_PATH = "If the program is not on your PATH, list it under `mounts` in your config."


class CommandAgent:
    def strategize(self, job: Job) -> Strategy | None:
        return job.agent.fixed_strategy

    def execute(self, job: Job) -> str:
        """Run the one shell command that is this agent's strategy. It has no report to give."""
        login, supervisor = job.login(), job.supervisor
        task = "\n\n".join((job.task, *job.messages))
        outcome = job.sandbox.run(
            job.agent.command or "",
            timeout_seconds=supervisor.seconds_left(),
            access=replace(login, env=login.env | {"CLEVERAGENTS_TASK": task}),
            on_output=supervisor.output,
            should_stop=supervisor.should_stop,
        )
        if outcome.exit_code is None:
            supervisor.may_go_on()
        if outcome.exit_code != 0:
            last_lines = "\n".join(outcome.output.strip().splitlines()[-12:])[-2000:]
            is_missing = job.sandbox.confined and outcome.exit_code == COMMAND_NOT_FOUND
            raise AgentError(
                f"The command {outcome.ending}.\n{last_lines}".strip(),
                hint=outcome.advice or (NOT_ON_THE_PATH if is_missing else None),
            )
        return ""
