"""What a server shows to the people who operate it."""

import json

from prometheus_client.parser import text_string_to_metric_families

from cleveragents.domain.access import Role
from tests.server.served import Client


def test_metrics_need_a_token_and_the_log_is_json(app, cli, repo):
    app.projects.add("poems", repo.path)
    process = cli.start("serve", "--port=0", "--json", "--json-logs")
    try:
        url = json.loads(process.stdout.readline())["url"]
        with Client(url) as nobody, Client(url, app.tokens.create("ann", Role.ADMIN)) as admin:
            plan = admin.propose()
            assert nobody.get("/metrics").status_code == 401
            families = list(text_string_to_metric_families(admin.get("/metrics").text))
    finally:
        process.terminate()
    values = {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }
    assert values["cleveragents_plans", "waiting"] == 1
    assert values["cleveragents_phase_seconds_count", "strategize"] == 1
    created, *_ = map(json.loads, cli.finish(process, 0).err.splitlines())
    assert (created["event"], created["plan"], created["actor"]) == ("created", plan["id"], "ann")
