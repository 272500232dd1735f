"""Requests generated from our own OpenAPI document.

The server here runs no plans, so no generated command is ever started and no generated address is
ever called. The plans that can land were made beforehand, and have no checks.
"""

import os

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.server.served import InProcess

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "8"))


def test_no_generated_request_gets_a_server_error(app, repo):
    app.projects.add("poems", repo.path)
    drafts = [
        app.plans.create_plan("Tidy", command=command, automation_profile=profile)
        for command, profile in [
            ("true", "manual"),
            ("echo new > note.txt", "review"),
            ("echo new > other.txt", "full-auto"),
            ("false", "review"),
        ]
    ]
    plans = [app.run(draft.id).id for draft in drafts]
    with InProcess(app, jobs=0) as server:
        server.stopping.set()  # So that event streams end.
        schema = schemathesis.openapi.from_dict(server.nobody.get("/openapi.json").json())
        operations = [each.ok() for each in schema.get_all_operations()]
        assert len(operations) > 20
        for operation in sorted(
            operations, key=lambda each: each.path.endswith(("cancel", "reject"))
        ):
            fuzz(server, operation, plans)


def fuzz(server, operation, plans):
    modes = [schemathesis.GenerationMode.POSITIVE, schemathesis.GenerationMode.NEGATIVE]
    has_input = operation.body or operation.query
    cases = st.one_of([operation.as_strategy(mode) for mode in modes[: 2 if has_input else 1]])

    @settings(
        max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
    )
    @given(cases, st.sampled_from([*plans, None]))
    def send(case, plan_id):
        if plan_id:  # Real names take a request past the first refusal.
            real = {"plan_id": plan_id, "project": "poems"}
            real["digest"] = server.app.plans.get_plan(plan_id).digest_to_answer
            for fields in (case.path_parameters, case.body):
                if isinstance(fields, dict):
                    fields.update({key: real[key] for key in real.keys() & fields.keys()})
        reply = case.call(server.url, headers={"Authorization": f"Bearer {server.admin.token}"})
        case.validate_response(reply, checks=[not_a_server_error, response_schema_conformance])

    send()
