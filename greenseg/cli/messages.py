"""The commands' messages. Each is one line on stderr."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from greenseg.options import FLAGS

_FLAG_BY_PARAMETER = {name: flag.name for name, flag in FLAGS.items()} | {
    "debounce_s": "--settle",
    **{name: f"--{name}" for name in ("export", "pattern", "plane", "recursive", "region")},
}


class UsageError(Exception):
    """Ends the command with exit status 2."""


class FatalError(Exception):
    """Ends the command immediately, with exit status 1."""


def log_message(text: str) -> None:
    print(escape_control_characters(substitute_flags(text)), file=sys.stderr, flush=True)


def escape_control_characters(text: str) -> str:
    """Escapes line breaks and terminal codes, which a file name may contain."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def substitute_flags(message: str) -> str:
    """Rewrites a library message's parameters as flags: `plane='all'` becomes --plane all."""

    def format_flag(match: re.Match[str]) -> str:
        flag = _FLAG_BY_PARAMETER.get(match[1])
        return " ".join(filter(None, [flag, match[2]])) if flag else match[0]

    return re.sub(r"`(\w+)(?:='([^'`]*)')?`", format_flag, message)


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log_message(record.getMessage())


@contextmanager
def print_library_log(level: int) -> Iterator[None]:
    """Prints the library's log records of at least `level` as the command's own messages."""
    logger = logging.getLogger("greenseg")
    handler = _MessageHandler()
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
