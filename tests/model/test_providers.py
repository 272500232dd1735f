import socket
import sys

import pytest

from cleveragents.agents.model import connection, faults, settings
from cleveragents.domain.agent import Price, Spend, Strategy
from cleveragents.domain.errors import AgentError
from tests.model_server import WIRES, Answer, Events, Fault, call, chunk, propose, say

KEY = "sample-key-123"


@pytest.fixture(params=WIRES)
def wire(request, bench):
    bench.agent = bench.server.agent(request.param)
    return request.param


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(faults, "RETRY_DELAYS_SECONDS", (0, 0, 0))


def failure(bench, *replies):
    with pytest.raises(AgentError) as raised:
        bench.execute(*replies)
    assert raised.value.hint
    return str(raised.value)


def test_one_conversation_spans_both_phases_and_only_grows(bench, wire):
    bench.tree.write("a.txt", "old\n")
    strategy = bench.strategize(
        say("Looking.") + call("read", path="a.txt"), propose("Renew", ["Edit"], ["./a.txt"])
    )
    assert strategy == Strategy("Renew", ("Edit",), ("a.txt",))
    bench.job["strategy"] = Strategy("Renew, as the person put it")
    report = bench.execute(call("edit", path="a.txt", old="old", new="new"), say("Renewed."))

    assert (report, bench.tree.read("a.txt")) == ("Renewed.", "new\n")
    assert bench.supervisor.shown == "Looking.\nRenewed.\n"
    assert bench.supervisor.spend == Spend(tokens=440, unpriced_tokens=440)
    requests = bench.server.requests
    assert "as the person put it" in requests[2].prompts[-1]
    for request in requests:
        assert request.turns == requests[-1].turns[: len(request.turns)]
        assert request.body["tools"] == requests[0].body["tools"]
    assert (b"cache_control" in requests[0].raw) == (wire == "anthropic")


@pytest.mark.parametrize("named", [False, True])
def test_a_base_url_gets_only_the_key_that_is_named(bench, wire, named, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID", "CUSTOM_HEADERS"):
        value = "X-Team: ambient\nAuthorization: ambient" if "HEADERS" in name else "ambient"
        monkeypatch.setenv(f"OPENAI_{name}", value)
        monkeypatch.setenv(f"ANTHROPIC_{name}", value)
    monkeypatch.setenv("MINE", KEY + "\n")
    bench.agent["api_key_env"] = "MINE" if named else None
    bench.execute(say("Done"))
    headers = bench.server.requests[0].headers
    assert "ambient" not in str(headers)
    credentials = [headers[name] for name in ("authorization", "x-api-key") if name in headers]
    assert credentials == [KEY if wire == "anthropic" else f"Bearer {KEY}"] * named


@pytest.mark.parametrize(
    ("model", "variable", "wire"),
    [
        ("openai:m", "OPENAI", "responses"),
        ("openai-chat:m", "OPENAI", "chat"),
        ("ollama:m", "OLLAMA", "chat"),
        ("anthropic:m", "ANTHROPIC", "anthropic"),
    ],
)
def test_a_provider_uses_its_own_variables(bench, model, variable, wire, monkeypatch):
    monkeypatch.setenv(f"{variable}_BASE_URL", bench.server.agent(wire)["base_url"])
    monkeypatch.setenv(f"{variable}_API_KEY", KEY)
    bench.agent = {"model": model}
    assert bench.execute(say("Done")) == "Done"
    assert KEY in str(bench.server.requests[0].headers)


@pytest.mark.parametrize(("name", "sent"), [("qwen3:8b", "qwen3:8b"), ("ollama:q:8b", "q:8b")])
def test_a_local_models_name_may_hold_a_colon(bench, name, sent):
    bench.agent["model"] = name
    bench.execute(say("Done"))
    assert bench.server.requests[0].body["model"] == sent


@pytest.mark.parametrize(
    ("agent", "remedy"),
    [
        ({"model": "anthropic:m"}, "has no key. Set the `ANTHROPIC_API_KEY`"),
        ({"model": "openai:m"}, "has no key. Set the `OPENAI_API_KEY`"),
        ({"model": "openrouter:a/m"}, "has no key. Set the `OPENROUTER_API_KEY`"),
        ({"model": "openai:m", "api_key_env": "MINE"}, "has no key. Set the `MINE`"),
        ({"model": "google:m"}, "cleveragents[google]"),
        ({"model": "test"}, "PROVIDER:NAME"),
        ({"model": "nobody:m"}, "PROVIDER:NAME"),
        ({"model": "m", "base_url": "localhost:1"}, "not a web address"),
        ({"model": "m", "base_url": "http://127.0.0.1:port"}, "not a web address"),
    ],
)
def test_a_model_that_cannot_be_used_names_the_remedy(bench, agent, remedy, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.genai", None)
    bench.agent = agent
    assert remedy in failure(bench)


@pytest.mark.parametrize(
    ("reply", "reason", "requests"),
    [
        (Fault(401, f"Incorrect API key: {KEY}"), "refused the key", 1),
        (Fault(402, "No credit", "billing_error"), "no quota left", 1),
        (Fault(429, "Slow down", headers={"Retry-After": "10800"}), "rate limit", 1),
        (Fault(404, "No such model"), "not found", 1),
        (Fault(400, "prompt is too long", "context_length_exceeded"), "context window", 1),
        (Fault(500, "Oops"), "HTTP 500: Oops", 4),
        (say(""), "empty reply", 2),
    ],
)
def test_a_fault_ends_after_a_bounded_number_of_requests(
    bench, wire, reply, reason, requests, monkeypatch
):
    monkeypatch.setenv("MINE", KEY)
    bench.agent["api_key_env"] = "MINE"
    error = failure(bench, *[reply] * 10)
    assert reason in error
    assert KEY not in error + bench.supervisor.shown
    assert len(bench.server.requests) == requests


def test_a_passing_fault_is_ridden_out(bench, wire):
    busy = Fault(429, "Slow down", headers={"Retry-After": "0"})
    assert bench.execute(busy, Fault(503, "Busy"), say("Done")) == "Done"


@pytest.mark.parametrize("ending", ["length", "dropped"])
def test_a_cut_off_call_is_paid_for_but_never_run(bench, wire, ending):
    cut = Answer(calls=(("run", {"command": "touch ran"}),), ending=ending)
    error = failure(bench, *[cut] * 10)
    assert "cut off" in error or "hung up" in error
    assert bench.supervisor.spend.tokens > 0
    bench.server.script.clear()
    assert bench.execute(say("Done")) == "Done"
    assert bench.tree.files() == {}


def test_a_stalled_stream_is_given_up(bench, wire, monkeypatch):
    monkeypatch.setattr(settings, "SILENCE_SECONDS", 0.1)
    assert "sent nothing" in failure(bench, *[say("Well", ending="stalled")] * 4)


def test_pings_are_no_silence(bench, monkeypatch):
    monkeypatch.setattr(settings, "SILENCE_SECONDS", 1.0)
    thinking = (0.3, "ping") * 5
    assert bench.execute(Events((*thinking, chunk({"content": "Done"}, "stop")))) == "Done"


def test_a_stream_that_breaks_is_asked_for_again(bench, wire):
    assert bench.execute(say("Hal", ending="dropped"), say("Done")) == "Done"


@pytest.mark.parametrize("ending", ["abort", "error", "tool_calls", "insufficient_system_resource"])
def test_a_reply_with_an_unknown_ending_is_no_report(bench, ending):
    assert bench.execute(Events((chunk({"content": "Now I"}, ending),)), say("Done")) == "Done"


def test_a_wait_that_is_given_in_the_stream_is_kept(bench):
    error = {
        "message": "Rate limit reached. Please try again in 20ms.",
        "code": "rate_limit_exceeded",
    }
    assert bench.execute(Events((chunk({"content": ""}), {"error": error})), say("Done")) == "Done"
    assert "Trying again in 0.02 s" in bench.supervisor.shown


def test_a_refusal_keeps_its_explanation(bench):
    assert "Not that file" in failure(
        bench, Events((chunk({"refusal": "Not that file."}, "stop"),))
    )


def test_a_reply_that_fills_the_window_makes_room(bench):
    bench.agent = bench.server.agent("anthropic")
    bench.tree.write("a", "x" * 9000)
    usage = {"input_tokens": 1, "output_tokens": 1}
    start = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    ending = {"stop_reason": "model_context_window_exceeded"}
    full = (
        {"type": "message_start", "message": start | {"usage": usage}},
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    )
    assert bench.execute(*[call("read", path="a")] * 3, Events(full), say("Done")) == "Done"
    assert len(bench.server.requests[-1].raw) < len(bench.server.requests[-2].raw)


@pytest.mark.parametrize(
    ("wire", "name", "effort", "sent"),
    [
        ("responses", "gpt-5.2", None, {"reasoning": {"effort": "medium", "summary": "auto"}}),
        ("responses", "gpt-5.2", "high", {"reasoning": {"effort": "high", "summary": "auto"}}),
        ("responses", "gpt-4.1", None, {"store": False, "reasoning": None}),
        ("chat", "local", "low", {"reasoning_effort": "low", "store": None}),
        ("anthropic", "claude-sonnet-5-5", "low", {"output_config": {"effort": "low"}}),
    ],
)
def test_a_request_sets_the_effort_and_asks_openai_to_store_nothing(
    bench, wire, name, effort, sent
):
    bench.agent = bench.server.agent(wire, name) | {"effort": effort}
    bench.execute(say("Done"))
    assert {key: bench.server.requests[0].body.get(key) for key in sent} == sent


def test_summaries_are_done_without_where_they_are_refused(bench):
    bench.agent = bench.server.agent("responses", "gpt-5.2")
    bench.execute(Fault(400, "You must be verified to generate reasoning summaries"), say("Done"))
    assert "summary" not in bench.server.requests[-1].body["reasoning"]


def test_ollamas_real_window_is_used(bench):
    bench.agent["model"] = "ollama:small"
    bench.server.loaded_in_ollama = [{"name": "small:latest", "context_length": 4096}]
    assert "OLLAMA_CONTEXT_LENGTH" in failure(bench)
    bench.server.loaded_in_ollama[0]["context_length"] = 8192
    assert len(bench.results(call("run", command="seq 9999"))[0]) < 8192


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("by_variable", [False, True])
def test_a_local_model_is_not_reached_through_a_proxy(bench, scheme, by_variable, monkeypatch):
    if by_variable:
        monkeypatch.setenv("OPENAI_BASE_URL", bench.agent["base_url"])
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        bench.agent = {"model": "openai-chat:m"}
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("all_proxy", f"{scheme}://127.0.0.1:{unheard.getsockname()[1]}")
        assert bench.execute(say("Done")) == "Done"


def test_cached_tokens_count_at_a_tenth_and_at_their_own_rate(bench):
    bench.agent["price"] = Price(input=2, output=10, cache_read=0.5)
    usage = {"prompt_tokens": 3000, "completion_tokens": 100, "total_tokens": 3100}
    usage["prompt_tokens_details"] = {"cached_tokens": 2000}
    bench.execute(Events((chunk({"content": "Done"}, "stop") | {"usage": usage},)))
    assert bench.supervisor.spend == Spend(cost_usd=0.004, tokens=1300)


def test_an_endless_reply_is_cut_off(bench, monkeypatch):
    monkeypatch.setattr(connection, "MOST_EVENTS", 1)
    assert "cut off" in failure(bench, say("On and on", ending="stalled"))


def test_a_server_that_is_not_running_is_reported(bench):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        bench.agent["base_url"] = f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        assert "could not be reached" in failure(bench)


def test_a_stated_price_is_used(bench):
    bench.agent["price"] = Price(input=2, output=10)
    bench.execute(say("Done", usage=(1_000_000, 100_000)))
    assert bench.supervisor.spend == Spend(cost_usd=3, tokens=1_100_000)


def test_a_known_model_is_priced(bench):
    bench.agent = bench.server.agent("anthropic", "claude-sonnet-5-5")
    bench.execute(say("Done", usage=(1000, 100)))
    assert bench.supervisor.spend.cost_usd > 0
    assert bench.supervisor.spend.unpriced_tokens == 0


def test_tokens_are_estimated_when_a_server_reports_none(bench, wire):
    bench.execute(say("word " * 3000, usage=None))
    assert 3000 < bench.supervisor.spend.tokens < 9000
