"""Making text from agents, programs and repositories safe to show."""

import re

# Characters that control a display, reorder text or show as nothing: each could make one thing
# look like another. Joiners are left, since some scripts and emoji are spelled with them.
_DECEPTIVE = (
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2069\ud800-\udfff\ufeff"
    "\U000e0000-\U000e007f]"
)
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def visible(text: str) -> str:
    """The text with every character that would act on the display written as an escape."""
    if text.isprintable():
        return text
    return re.sub(_DECEPTIVE, lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", " ")


def plain_output(text: str) -> str:
    """A program's output without its colours and its redrawn lines."""
    return visible(re.sub(r"\r\n?", "\n", _COLOUR.sub("", text)))
