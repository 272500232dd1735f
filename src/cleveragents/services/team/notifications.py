"""Putting news in the outbox, in the transaction of the transition that made it."""

import os

from msgspec.structs import replace

from cleveragents.domain.errors import UsageError
from cleveragents.domain.news import news_of
from cleveragents.services.installation import Installation
from cleveragents.services.ledger import Transition
from cleveragents.store.outbox import OutboxTable


def post(installation: Installation, transition: Transition) -> None:
    """Queue the transition's news for each channel of the user's config that wants it."""
    if not (every := news_of(transition.before, transition.plan, transition.events)):
        return
    try:
        channels = installation.user_config().config.notifications
    except UsageError as error:  # A slip in the file must not undo an Apply that has landed.
        installation.notice(f"No notification is sent for plan {transition.plan.id}. {error}")
        return
    outbox = OutboxTable(installation.store.database)
    for name, channel in channels.items():
        for news in every:
            if news.event in channel.events:
                outbox.add(name, replace(news, id=os.urandom(12).hex()))
