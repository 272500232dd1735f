"""Templates. Whatever is put in one is escaped, and its deceptive characters are spelled out."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import jinja2
from litestar import Response

from cleveragents.domain import formatting
from cleveragents.domain.errors import listed
from cleveragents.domain.profile import Gate
from cleveragents.domain.state import Phase
from cleveragents.presentation import escaping, wording
from cleveragents.server.faults import Problem
from cleveragents.server.pages.diff import line_totals, step_rows

Html = Response[str]


def render(template: str, status: int = 200, **values: Any) -> Html:
    html = TEMPLATES.get_template(template).render(values)
    return Response(html, status_code=status, media_type="text/html")


def refusal(status: int, problem: Problem, headers: Mapping[str, str]) -> Html:
    """An error as a page. Without a caller it is the sign-in form, which fetches the real one."""
    page = render("sign-in.html" if status == 401 else "problem.html", status, problem=problem)
    page.headers.update(headers)
    return page


def _as_text(value: object) -> object:
    is_outside_text = isinstance(value, str) and not hasattr(value, "__html__")
    return escaping.visible(str(value)) if is_outside_text else value


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    return "just now" if seconds < 90 else f"{formatting.duration(seconds)} ago"


def _stamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("cleveragents.server.pages"),
    autoescape=True,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters.update(
    ago=_ago,
    stamp=_stamp,
    listed=listed,
    counted=formatting.counted,
    duration=formatting.duration,
    one_line=escaping.one_line,
    plain_output=escaping.plain_output,
    line_totals=line_totals,
    step_rows=step_rows,
)
TEMPLATES.globals.update(GATES=list(Gate), PHASES=list(Phase), wording=wording)
