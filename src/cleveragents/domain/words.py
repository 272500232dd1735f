"""Numbers and outside text, as a person should read them."""

import re

# Control characters, and those that reorder text: either could make one thing look like another.
_DECEPTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def visible(text: str) -> str:
    """The text with every character that would act on the display written as an escape."""
    return _DECEPTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", " ")


def plain_output(text: str) -> str:
    """A program's output without its colours and its redrawn lines."""
    return visible(re.sub(r"\r\n?", "\n", _COLOUR.sub("", text)))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= length * 1.5:
            return f"{seconds / length:.0f}{unit}"
    return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"
