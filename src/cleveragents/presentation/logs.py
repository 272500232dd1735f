"""The log of a server or a worker: one line for each record, as text or as JSON."""

import json
import logging
from datetime import UTC, datetime

from cleveragents.domain.event import EventKind
from cleveragents.presentation.escaping import one_line
from cleveragents.services.ledger import Transition

log = logging.getLogger("cleveragents")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


class TextLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        plan = getattr(record, "fields", {}).get("plan")
        about = f"{plan}  " if plan else ""
        return (
            f"{self.formatTime(record)}  {record.levelname:<7}  {about}{one_line(record.message)}"
        )


def log_to_stderr(*, as_json: bool) -> None:
    """Our own records from INFO up, and every library's from WARNING up."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines() if as_json else TextLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)


def log_transition(transition: Transition) -> None:
    """A listener for the ledger. Only an event's first line is logged: the rest is output."""
    plan = transition.plan
    about = {"plan": plan.id, "project": plan.project.name, "phase": plan.phase}
    for event in transition.events:
        log.log(
            logging.WARNING if event.kind is EventKind.ERRORED else logging.INFO,
            event.message.partition("\n")[0],
            extra={"fields": about | {"event": event.kind, "actor": event.actor}},
        )
