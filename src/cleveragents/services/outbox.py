"""Putting notifications in the outbox, in the transaction of the transition that caused them."""

import os

from msgspec.structs import replace

from cleveragents.domain.errors import UsageError
from cleveragents.domain.notification import notifications_of
from cleveragents.services.installation import Installation
from cleveragents.services.ledger import Transition
from cleveragents.store.outbox import OutboxTable


def post(installation: Installation, transition: Transition) -> None:
    """Queue the transition's notifications for each channel that wants them."""
    if not (every := notifications_of(transition.before, transition.plan, transition.events)):
        return
    try:
        channels = installation.user_config().config.notifications
    except UsageError as error:  # A slip in the file must not undo an Apply that has landed.
        installation.notice(f"No notification is sent for plan {transition.plan.id}. {error}")
        return
    outbox = OutboxTable(installation.store.database)
    for name, channel in channels.items():
        for notification in every:
            if notification.event in channel.events:
                outbox.add(name, replace(notification, id=os.urandom(12).hex()))
