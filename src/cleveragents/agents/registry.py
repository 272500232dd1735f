"""From an agent's description to the code that runs it. Each kind is imported only when used."""

from cleveragents.agents.command import CommandAgent
from cleveragents.agents.job import Agent
from cleveragents.domain.agent import AgentKind, AgentSpec
from cleveragents.domain.errors import unknown_name

ENTRY_POINT_GROUP = "cleveragents.agents"


def load_agent(spec: AgentSpec) -> Agent:
    match spec.kind:
        case AgentKind.COMMAND:
            return CommandAgent()
        case AgentKind.MODEL:
            from cleveragents.agents.model.agent import ModelAgent

            return ModelAgent()
        case AgentKind.ACP:
            from cleveragents.agents.acp.agent import AcpAgent

            return AcpAgent()
        case _:
            from importlib.metadata import entry_points

            for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=spec.plugin or ""):
                agent: Agent = entry_point.load()()
                return agent
            raise unknown_name("agent plugin", spec.plugin or "", plugin_names())


def plugin_names() -> set[str]:
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP).names
