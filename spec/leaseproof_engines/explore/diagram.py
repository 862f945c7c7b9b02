"""A design's abstract states, and the actions that lead between them, as Mermaid."""

from collections import defaultdict
from collections.abc import Iterable


def mermaid(start: str, arrows: Iterable[tuple[str, str, str]]) -> str:
    labels = defaultdict(list)
    for source, target, action in sorted(arrows):
        if source != target:
            labels[source, target].append(action)
    states = dict.fromkeys([start, *(state for arrow in labels for state in arrow)])
    ids = {state: f"s{number}" for number, state in enumerate(states)}
    lines = ["stateDiagram-v2", *(f"  {name}: {_text(state)}" for state, name in ids.items()), "  [*] --> s0"]
    lines += [f"  {ids[a]} --> {ids[b]}: {_text(', '.join(actions))}" for (a, b), actions in labels.items()]
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    return "".join(c if c.isalnum() or c in " ,-" else f"#{ord(c)};" for c in text)
