"""The blocks that a report is made of.

Each kind of report builds one `Document`. Each format in `render/` lays out its blocks, and knows no kind of report.

Every string here is plain text, and may have come from a user or a backend. Only a renderer escapes it.

A web page has more room than a terminal. So a block, a column or a row can be marked as a detail, which the page shows
and the terminal leaves out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias


class Tone(Enum):
    """What a block means for the reader. Each format chooses the colours."""

    PLAIN = "plain"
    STRONG = "strong"
    GOOD = "good"
    WARNING = "warning"
    BAD = "bad"


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Tone = Tone.PLAIN
    wraps: bool = True
    """False keeps it on one line of a terminal, so that a path or a value in it can be copied."""


@dataclass(frozen=True)
class Verbatim:
    """Text that keeps its own line breaks, such as a traceback."""

    text: str
    tone: Tone = Tone.PLAIN


@dataclass(frozen=True)
class CopyableLine:
    """One line for the reader to copy: a command, or where a file is saved."""

    text: str


@dataclass(frozen=True)
class Column:
    title: str
    is_code: bool = False
    is_detail: bool = False


@dataclass(frozen=True)
class DataRow:
    cells: Sequence[str]
    tone: Tone = Tone.PLAIN
    is_detail: bool = False


class Layout(Enum):
    """How a table fits into a terminal, where it has no details."""

    ALIGNED = auto()
    """A line for each row, with the cells in columns."""
    GRID = auto()
    """The same, under a line with the titles of the columns."""
    WRAPPED = auto()
    """A paragraph for each row."""
    GROUPED = auto()
    """Each row is a name and a reason. Names with the same reason share a paragraph."""
    PAIRS = auto()
    """Each row is a name and a short value. Several fit on a line."""
    COUNTS = auto()
    """Each row is a name and a number. Several fit on a line."""


@dataclass(frozen=True)
class DataTable:
    title: str
    columns: Sequence[Column]
    rows: Sequence[DataRow]
    layout: Layout = Layout.ALIGNED
    tone: Tone = Tone.PLAIN
    prefix: str = ""
    """How the names in the first column begin. A terminal leaves this out."""


@dataclass(frozen=True)
class Timing:
    """Which process made a call, and when, in milliseconds."""

    process: str
    start: float
    end: float
    """Infinite if the call never returned."""
    label: str
    """A short name for the call, to write on its bar."""


@dataclass(frozen=True)
class ShownStep:
    action: str
    outcomes: tuple[str, ...] = ()
    """One for each of the `outcome_titles` of its block."""
    remark: str = ""
    changes: Sequence[str] = ()
    """What the step changed in the state."""
    tone: Tone = Tone.PLAIN


@dataclass(frozen=True)
class Steps:
    """Numbered steps. There is at least one. Where they have outcomes, a run of similar ones may be folded."""

    steps: Sequence[ShownStep]
    action_title: str = "Call"
    outcome_titles: tuple[str, ...] = ()
    """Empty for events. There is one for the calls to a target, and there are more to compare targets."""
    marked: int | None = None
    """The index of the step that is at fault."""
    loop: int | None = None
    """The index of the step from which the run repeats for ever."""
    ending: Sequence[Paragraph | Verbatim] = ()
    """What is wrong with these steps."""
    timings: Sequence[Timing] = ()
    """A detail: one for each step, from which to draw a timeline."""
    changes_over: Callable[[range], Sequence[str]] | None = None
    """A detail: what the steps with these indices change in the spec's state. It is costly, so it is asked for."""


@dataclass(frozen=True)
class Timeline:
    """Calls that may overlap, so that they are told apart by their times. Each has one outcome."""

    steps: Sequence[ShownStep]
    timings: Sequence[Timing]
    marked: int | None
    """The index of the call that is at fault."""
    ending: Sequence[Paragraph | Verbatim] = ()
    """What is wrong with that call."""


@dataclass(frozen=True)
class Section:
    """A heading, and the blocks under it. One with a tone of BAD or WARNING describes a failure."""

    title: str
    blocks: Sequence["Block"]
    tone: Tone = Tone.PLAIN
    subtitle: str = ""


@dataclass(frozen=True)
class Details:
    """Blocks that a terminal leaves out."""

    blocks: Sequence["Block"]


Block: TypeAlias = Paragraph | Verbatim | CopyableLine | DataTable | Steps | Timeline | Section | Details


@dataclass(frozen=True)
class Document:
    subject: str
    """What was checked."""
    verdict: str
    tone: Tone
    summary: str | None
    """The reason for the verdict, in a sentence. None if an error left the run without a verdict."""
    blocks: Sequence[Block]
    sources: Sequence[str] = ()
    """Sentences that say which files the checked code came from."""
    cautions: Sequence[str] = ()
    error: str | None = None
