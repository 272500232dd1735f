"""The ACP agent: its requests for permission become the plan's gates."""

from contextlib import ExitStack

from cleveragents.agents.acp import faults, prompts
from cleveragents.agents.acp.connection import Connection, connected
from cleveragents.agents.acp.memory import Memory
from cleveragents.agents.acp.session import Session, StoppedError, open_session, set_mode, set_model
from cleveragents.agents.acp.turn import Ending, Turn
from cleveragents.agents.homes.starting import launched
from cleveragents.agents.job import Job
from cleveragents.domain.agent import Strategy
from cleveragents.domain.gate import Reply, Step
from cleveragents.workspace.moved_out import moved_out


class AcpAgent:
    """Starts the agent's program for each phase, and ends it whenever the plan stops or waits."""

    def strategize(self, job: Job) -> Strategy | None:
        reply = _work(job, executing=False)
        return None if reply is None else prompts.strategy_in(reply)

    def execute(self, job: Job) -> str | None:
        return _work(job, executing=True)


def _work(job: Job, *, executing: bool) -> str | None:
    memory = Memory.decode(job.memory)
    if memory.executing != executing:
        memory.executing, memory.notes, memory.pending = executing, {}, None
    if not job.supervisor.may_go_on():
        return None
    answers = {step: job.supervisor.ask(step) for step in [memory.pending] if step}
    if any(reply.verdict == "wait" for reply in answers.values()):
        return None
    memory.pending = None
    try:
        with launched(job) as launch, ExitStack() as running:
            with moved_out(job.sandbox.layout.layer, job.sandbox.layout.tree, launch.moved_out):
                connection = running.enter_context(connected(launch))
                session = open_session(launch, connection, memory)
            set_model(launch, connection, session)
            return _converse(job, connection, session, memory, answers)
    except StoppedError:
        if job.supervisor.should_stop():
            job.supervisor.may_go_on()  # Raises the error that says why.
        return None


def _converse(
    job: Job, connection: Connection, session: Session, memory: Memory, answers: dict[Step, Reply]
) -> str:
    replies = [prompts.answer(step, reply) for step, reply in answers.items()]
    text = "\n\n".join([prompts.briefing(job, memory), *replies])
    for step, reply in answers.items():
        if reply.verdict == "no":  # For the sessions after this one.
            memory.note(f"refused {step.text}", step.text, prompts.refused(reply))
    approved = {step for step, reply in answers.items() if reply.verdict == "yes"}
    was_silent = False
    while True:
        set_mode(job, connection, session)
        ending, text = Turn(job, connection, session.id, memory, approved).run(text)
        if ending is Ending.FINISHED:
            memory.messages_read = len(job.messages)
            job.supervisor.record(memory=memory.encode())
            return text
        if ending is Ending.SILENT:
            if was_silent:
                raise faults.ended_early(job.agent, "end_turn", text)
            was_silent, text = True, prompts.SAY_SOMETHING
        if ending is Ending.STOPPED or not job.supervisor.may_go_on():
            raise StoppedError
