import pytest

from cleveragents.domain.agent import Strategy
from cleveragents.domain.errors import AgentError
from tests.model_server import Fault, call, propose, say

OVERFLOW = Fault(400, "maximum context length exceeded", "context_length_exceeded")


def test_the_first_turn_holds_the_projects_guidance_and_checks(bench):
    bench.tree.write("AGENTS.md", "Use tabs.")
    bench.tree.write("CLAUDE.md", "Passed over.")
    bench.tree.write("api/CLAUDE.md", "Mind the routes.")
    bench.layout["folder"], bench.job["checks"] = "api", ("make test",)
    bench.strategize(propose())
    [opening] = bench.server.requests[0].prompts
    assert all(text in opening for text in ("Use tabs.", "Mind the routes.", "make test", "Fix it"))
    assert "Passed over." not in opening


def test_a_model_that_only_talks_is_reminded_and_then_given_up(bench):
    with pytest.raises(AgentError, match=r"proposed no strategy\. It said: Hmm"):
        bench.strategize(*[say("Hmm")] * 3)
    assert bench.strategize(propose("At last", steps=[])) == Strategy("At last")


def test_calls_after_a_proposal_are_not_run(bench):
    bench.strategize(propose() + call("write", path="early", content="x"))
    bench.execute(say("Done"))
    assert bench.server.requests[-1].results == ["Submitted.", "Not run."]
    assert bench.tree.files() == {}


@pytest.mark.parametrize("wire", ["chat", "anthropic"])
def test_a_long_job_stays_inside_the_window_and_keeps_what_the_person_said(bench, wire):
    bench.agent = bench.server.agent(wire) | {"context_tokens": 6000}
    bench.strategize(propose())
    bench.job |= {"strategy": Strategy("The approved way"), "messages": ("Mind the gap",)}
    steps = [
        call("write", path="a", content=f"{number}{'x' * 2000}") + call("read", path="a")
        for number in range(15)
    ]
    assert bench.execute(*steps, say("Done")) == "Done"
    last = bench.server.requests[-1]
    assert max(len(request.raw) for request in bench.server.requests) < 6000 * 4
    assert all(text in str(last.prompts) for text in ("Fix it", "approved way", "Mind the gap"))
    assert last.results[-1].startswith("1\t14xxx")
    assert len(bench.supervisor.memory) < 40_000


@pytest.mark.parametrize(
    "overflow", [OVERFLOW, Fault(400, "the request exceeds the available context size")]
)
def test_an_overflow_clears_old_results_and_the_work_goes_on(bench, overflow):
    bench.tree.write("a", "x" * 9000)
    assert bench.execute(*[call("read", path="a")] * 3, overflow, say("Done")) == "Done"
    first, *_, last = bench.server.requests[-1].results
    assert first.startswith("[Cleared")
    assert last.endswith("xxx")


def test_overflows_that_never_end_are_given_up(bench):
    bench.tree.write("a", "x" * 9000)
    with pytest.raises(AgentError, match="context window"):
        bench.execute(*[call("read", path="a")] * 3, *[OVERFLOW] * 20)
    assert len(bench.server.requests) < 10


def test_memory_from_another_version_is_refused(bench):
    bench.strategize(propose())
    bench.supervisor.memory = bench.supervisor.memory.replace(b'"version":1', b'"version":2')
    with pytest.raises(AgentError, match="this version cannot read"):
        bench.execute()
