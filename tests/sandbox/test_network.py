"""What a command can connect to. Every server here is one that the test started."""

import base64
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cleveragents import CleverAgentsError
from cleveragents.agents.endpoints import configured_endpoints
from cleveragents.agents.presets import PRESETS
from cleveragents.domain.network import parse_endpoint
from tests.sandbox.conftest import log, printed, printed_by_python, run
from tests.support import need

REACHES = """
from socket import *
def reaches(address, kind=SOCK_STREAM):
    try:
        with socket(AF_UNIX if isinstance(address, str) else AF_INET, kind) as client:
            client.connect(address)
            return True
    except OSError:
        return False
"""


@contextmanager
def web_server():
    """Answers any request with its body, and records its first line and login."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            server.asked.append(
                (f"{self.command} {self.path}", self.headers["Proxy-Authorization"])
            )
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"hello\n"
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + body)

        do_GET = do_POST = do_CONNECT = answer  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.port = [], server.server_address[1]
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def named():
    with web_server() as server:
        yield server


@pytest.fixture
def other():
    with web_server() as server:
        yield server


@pytest.mark.usefixtures("backend")
class TestEveryBackEnd:
    def test_reaches_a_port_only_if_it_is_granted(self, app, repo, configure, named, other):
        program = f"{REACHES}print([reaches(('127.0.0.1', n)) for n in {named.port, other.port}])"
        assert printed_by_python(app, repo, program) == "[False, False]\n"
        assert printed_by_python(app, repo, program, network=True) == "[True, True]\n"
        configure(f"network: [localhost:{named.port}]")
        assert printed_by_python(app, repo, program) == "[True, False]\n"

    def test_carries_a_large_body_both_ways(self, app, configure, named):
        configure(f"network: [localhost:{named.port}]")
        post = f"seq 300000 | {need('curl')} -s -H Expect: --data-binary @- localhost:{named.port}"
        direct, proxied = f"{post} | tail -n 1", f"{post} --noproxy '' | tail -n 1"
        assert printed(app, f"{direct}; {proxied}") == "300000\n" * 2

    @pytest.mark.parametrize("network", [False, True])
    def test_reaches_no_socket_of_the_hosts_unless_it_is_named(
        self, app, repo, tmp_path, configure, network
    ):
        (tmp_path / "shown").mkdir()
        paths = [str(tmp_path / name) for name in ("named", "shown/service", "service")]
        services = [socket.create_server(path, family=socket.AF_UNIX) for path in paths]
        configure(f"mounts: [{paths[0]}, {tmp_path}/shown]")
        program = f"{REACHES}print([reaches(path) for path in {paths}])"
        seen = printed_by_python(app, repo, program, network=network)
        for service in services:
            service.close()
        assert seen == "[True, False, False]\n"

    def test_sends_no_datagram(self, app, repo):
        with socket.socket(type=socket.SOCK_DGRAM) as server:
            server.bind(("127.0.0.1", 0))
            send = "echo {} > /dev/udp/127.0.0.1/" + str(server.getsockname()[1])
            printed(app, send.format("refused"))
            printed(app, send.format("granted"), network=True)
            server.settimeout(10)
            assert server.recv(100) == b"granted\n"

    def test_reaches_its_own_servers(self, app, repo, backend):
        program = (
            f"{REACHES}port = create_server(('127.0.0.1', 0))\n"
            "file = create_server('s', family=AF_UNIX)\n"
            "print(reaches(port.getsockname()), reaches('s'))"
        )
        assert printed_by_python(app, repo, program) == f"{backend.name != 'Seatbelt'} True\n"

    def test_goes_through_the_persons_proxy_to_named_hosts_alone(
        self, app, configure, monkeypatch, named
    ):
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://me:pass%40word@127.0.0.1:{named.port}")
        configure("network: [one.test, '*.two.test']")
        urls = "http://one.test/a http://two.test https://a.two.test http://one.test:81"
        plan = run(app, f"{need('curl')} -s {urls}; env")
        login = f"Basic {base64.b64encode(b'me:pass@word').decode()}"
        assert named.asked == [("GET http://one.test/a", login), ("CONNECT a.two.test:443", login)]
        assert "pass%40word" not in app.ledger.output(plan.id).tail
        assert "refused two.test," in log(app, plan)
        assert "refused one.test:81," in log(app, plan)

    def test_names_the_setting_for_a_port_or_a_host(self, app, configure, named):
        check = f"{need('curl')} -sS localhost:{named.port}"
        advice = run(app, "true", checks=[check]).checks[0].advice
        configure(line := f'network: ["localhost:{named.port}"]')
        assert advice.endswith(line)
        results = run(app, "true", checks=[check, "curl -fsS https://one.test"]).checks
        assert (results[0].passed, results[1].advice[-21:]) == (True, 'network: ["one.test"]')


def test_an_agents_list_is_not_the_checks(app, backend, configure, named):
    fetch = f"{need('curl')} -fsS localhost:{named.port}"
    configure(f"agents: {{mine: {{command: {fetch}, network: [localhost:{named.port}]}}}}")
    plan = run(app, None, agent="mine", checks=[fetch])
    assert (len(named.asked), plan.checks[0].passed) == (1, False)


def test_the_lists_of_both_files_add_up_once_trusted(app, repo, configure):
    configure("network: [one.test]")
    repo.write(".cleveragents/config.yaml", "network: [two.test]")
    with pytest.raises(CleverAgentsError, match="`network`"):
        run(app, "true")
    app.config.trust(app.projects.here())
    assert run(app, "true").endpoints == ("one.test", "two.test")


def test_no_preset_has_the_whole_network():
    assert all(preset.endpoints for preset in PRESETS.values())


def test_an_agent_reaches_the_server_that_its_settings_name(tmp_path):
    (tmp_path / "config.toml").write_text(
        'base_url = "https://one.test/v1"\n# base_url = "http://no"'
    )
    env = {"A_BASE_URL": "http://me:pass@127.0.0.1:4000/v1", "A_DOCS": "https://no.test"}
    assert configured_endpoints(env, [tmp_path]) == ["localhost:4000", "one.test"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Example.COM.", "example.com"),
        (" https://example.com:443/simple/", "example.com"),
        ("127.0.0.1:5432", "localhost:5432"),
        ("[::1]:5432", "localhost:5432"),
        ("*.example.com:8443", "*.example.com:8443"),
    ],
)
def test_an_entry_has_one_spelling(typed, meant):
    assert str(parse_endpoint(typed)) == meant


@pytest.mark.parametrize(
    "typed",
    ["", "*", "5432", "localhost", "localhost:80", "a:b", "a b", "10.0.0.0/8", "u:p@a.test"],
)
def test_an_entry_that_means_nothing_sure_is_refused(app, configure, typed):
    configure(f"network: ['{typed}']")
    with pytest.raises(CleverAgentsError, match=r"config\.yaml"):
        run(app, "true")
