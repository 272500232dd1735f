import pytest

from cleveragents.agents.model.overview import layout
from cleveragents.domain.agent import Strategy
from cleveragents.domain.errors import AgentError
from tests.model_server import Events, Fault, call, chunk, propose, say

OVERFLOW = Fault(400, "maximum context length exceeded", "context_length_exceeded")


def test_the_first_turn_holds_the_checks_the_status_and_the_layout(bench):
    bench.tree.write("api/routes.py", "")
    bench.tree.commit()
    bench.tree.write("new.txt", "")
    bench.job["checks"] = ("make test",)
    bench.strategize(propose())
    [opening] = bench.server.requests[0].prompts
    assert all(text in opening for text in ("?? new.txt", "api/: routes.py", "make test", "Fix it"))


def test_a_large_layout_is_given_to_the_depth_that_fits():
    paths = ["README", *(f"src/{part}/file{n}.py" for part in "ab" for n in range(99))]
    assert layout(paths, 100) == "./: README\nsrc/: a/(99) b/(99)"


def test_a_call_written_as_text_is_no_report(bench):
    leaked = say('```json\n{"name": "write", "arguments": {"path": "a"}}\n```')
    assert bench.execute(leaked, say("<tool_call>run</tool_call>"), say("Done")) == "Done"
    with pytest.raises(AgentError, match="tool calls as text"):
        bench.execute(*[leaked] * 3)


def test_a_list_may_come_as_a_string(bench):
    flat = call("propose", summary="Do", steps="One\nTwo", paths='["a", "b"]')
    assert bench.strategize(flat) == Strategy("Do", ("One", "Two"), ("a", "b"))


def test_a_repeated_call_id_is_made_unique(bench):
    function = {"name": "search", "arguments": "{}"}
    made = {"tool_calls": [{"index": 0, "id": "same", "type": "function", "function": function}]}
    bench.execute(*[Events((chunk(made, "tool_calls"),))] * 2, say("Done"))
    assert len({each for kind, each, _ in bench.server.requests[-1].turns if kind == "call"}) == 2


def test_a_call_that_keeps_failing_ends_the_work_unless_something_changes(bench):
    failing = call("run", command="false")
    tries = [call("write", path="a", content=str(number)) + failing for number in range(9)]
    assert bench.execute(*tries, say("Done")) == "Done"
    with pytest.raises(AgentError, match="same failing call 7 times: run false"):
        bench.execute(*[failing] * 9)
    assert "Do something else" in bench.server.requests[-1].results[-1]


def test_reported_usage_decides_the_cut_and_the_models_notes_stay(bench):
    bench.server.notes = "The fault is in line 7."
    bench.tree.write("a", "x" * 900)
    steps = [call("read", path="a")] * 4 + [call("read", path="a") + say("", usage=(9000, 50_000))]
    bench.execute(*steps, say("Done"))
    last = bench.server.requests[-1]
    assert (len(last.results) < 5, "The fault is in line 7." in last.prompts[0]) == (True, True)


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
    bench.agent = bench.server.agent(wire) | {"context_tokens": 8000}
    bench.strategize(propose())
    bench.job |= {"strategy": Strategy("The approved way"), "messages": ("Mind the gap",)}
    steps = [
        call("write", path="a", content=f"{number}{'x' * 2000}") + call("read", path="a")
        for number in range(15)
    ]
    assert bench.execute(*steps, say("Done")) == "Done"
    last = bench.server.requests[-1]
    assert max(len(request.raw) for request in bench.server.requests) < 8000 * 4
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
