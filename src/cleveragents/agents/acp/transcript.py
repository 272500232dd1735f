"""An agent's words, which arrive in fragments."""

from collections.abc import Callable, Sequence

from cleveragents.domain.secrets import redact

LONGEST_CHARS = 100_000


class Transcript:
    """Shows whole lines, so that a secret split between fragments is still redacted."""

    def __init__(self, secrets: Sequence[str], show: Callable[[str], None]) -> None:
        self._secrets, self._show = secrets, show
        self._unfinished = self._passage = self._earlier = ""

    @property
    def reply(self) -> str:
        """The last that the agent said between its tool calls."""
        return self._passage.strip() or self._earlier

    @property
    def has_last_word(self) -> bool:
        """Whether it has said anything since its last tool call."""
        return bool(self._passage.strip())

    def add(self, fragment: str) -> None:
        lines, newline, self._unfinished = (self._unfinished + fragment).rpartition("\n")
        self._keep(lines + newline)
        if len(self._unfinished) > LONGEST_CHARS:
            self.end_line()

    def end_line(self) -> None:
        if self._unfinished:
            self.add("\n")

    def end_passage(self) -> None:
        self.end_line()
        self._earlier, self._passage = self.reply, ""

    def _keep(self, lines: str) -> None:
        # JSON can carry half of a surrogate pair, which cannot be stored or printed.
        if text := redact(lines, self._secrets).encode(errors="replace").decode():
            self._passage = (self._passage + text)[-LONGEST_CHARS:]
            self._show(text)
