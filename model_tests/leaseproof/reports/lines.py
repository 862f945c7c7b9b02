"""Lines for a terminal or a log. No text from outside can start one, or act as a control code or a CI command."""

import re
import textwrap

from rich.text import Text

WIDTH = 110
# CI runners obey `::name` after any indent, and `##[name]` or `##name[` anywhere.
_CI_COMMAND = re.compile(r"^ *:(?=:)|#(?=#\w*\[)", re.MULTILINE)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Line breaks stay."""
    plain = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    return _CI_COMMAND.sub(r"\g<0>\\", plain)


def line(text: str = "", style: str = "") -> Text:
    return Text(printable(text.replace("\n", r"\n")), style)


def block(text: str, style: str = "", indent: str = "") -> Text:
    """For a message that may have several lines, such as a traceback."""
    return Text(printable(indent + text.rstrip("\n").replace("\n", f"\n{indent}  | ")), style)


def wrapped(text: str, indent: str = "  ", style: str = "") -> Text:
    lines = textwrap.wrap(text, WIDTH, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False)
    return Text(printable("\n".join(lines)), style)
