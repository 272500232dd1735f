"""A stand-in for the providers' own servers, whose addresses the agents do not let us change.

It is the person's `https_proxy`. It forwards nothing: it answers each tunnel itself, under a
throwaway certificate. Like the real ones, it honours a refresh token only once.
"""

import base64
import json
import ssl
import subprocess
import time

from tests.real_agents.model import Handler, Model

HOSTS = ("*.openai.com", "chatgpt.com", "*.claude.com", "*.anthropic.com", "*.googleapis.com")
MODEL_PATHS = ("/responses", "/messages", ":streamGenerateContent")
OLD_REFRESH, NEW_REFRESH = "dummy-refresh-old", "dummy-refresh-new"
ABOUT_THE_ACCOUNT = {
    "currentTier": {"id": "standard-tier"},
    "cloudaicompanionProject": "dummy",
    "email": "tester@example.invalid",
    "scope": "dummy",
    "expires_in": 3600,
}


def token(expires_at):
    """Codex and opencode read the account and the time of expiry from the token itself."""
    account = {"chatgpt_account_id": "dummy", "chatgpt_plan_type": "plus"}
    claims = {
        "exp": expires_at,
        "email": "t@example.invalid",
        "https://api.openai.com/auth": account,
    }
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "unsigned"))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class Provider(Model):
    def __init__(self, folder):
        super().__init__()
        self.RequestHandlerClass, self.renewals = ProviderHandler, 0
        self.access_token = token(int(time.time()) + 86_400)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(*_certificate(folder))
        trusted = dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(folder / "ca.pem"))
        self.env = trusted | {"https_proxy": self.url}

    def handle_error(self, *_):
        """An agent may hang up on a tunnel."""


class ProviderHandler(Handler):
    def do_CONNECT(self):  # noqa: N802
        self._start(200, {})
        with self.server.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            type(self)(tunnel, self.client_address, self.server)
            tunnel.unwrap()  # Or a strict client takes the answer to be cut short.

    def do_GET(self):  # noqa: N802
        self._send_json(404, {}, {})

    def do_POST(self):  # noqa: N802
        path = self.path.partition("?")[0]
        if path.endswith(MODEL_PATHS):
            super().do_POST()
        elif path.endswith("/token"):
            self._renew(self._body())
        else:
            self._body()
            self._send_json(200, ABOUT_THE_ACCOUNT, {})

    def _renew(self, request):
        if OLD_REFRESH.encode() not in request or self.server.renewals:
            self._send_json(400, {"error": "invalid_grant"}, {})
            return
        self.server.renewals += 1
        tokens = dict.fromkeys(("access_token", "id_token"), self.server.access_token)
        more = {"refresh_token": NEW_REFRESH, "expires_in": 86_400, "scope": "user:inference"}
        self._send_json(200, tokens | more, {})


def _certificate(folder):
    new = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1"]
    names = ",".join(f"DNS:{host}" for host in HOSTS)
    for options in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=provider -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key "
        f"-addext subjectAltName={names} -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run([*new, *options.split()], cwd=folder, check=True, capture_output=True)
    return folder / "server.pem", folder / "server.key"
