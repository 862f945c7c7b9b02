"""Strings that storage layers mishandle, and pairs of strings that they confuse with each other."""

from collections.abc import Iterator
from typing import TypeAlias

Pair: TypeAlias = tuple[str, str]

# These are grouped by what they break: trimming, line readers, quoting, typed columns, patterns, paths, and encodings.
AWKWARD = (
    *("", " ", " padded ", "\ttab\t", "trailing\n", "\ufeffbom", "\u00a0", "\u200b"),
    *("a\nb", "a\r\nb", "a\rb", "a\u2028b", "a\u2029b", "a\x85b", "a\x0b\x0c\x1c\x1e\x1fb", "\x1b[31m\x7f\x1a"),
    *("it's", 'say "hi"', "back\\slash\\", "\\n\\u0000", "a,b;c|d", "<b>&amp;</b>", "'); --", "$& $1 ${x} %s {0} ?"),
    *("0", "007", "1e3", "-1.50", "null", "true", "undefined", "NaN", "None", "{}", '["a"]', '"a"', '{"$":1}'),
    *("2020-01-02T03:04:05.000Z", "YWJj", "%41%00%", "a+b c", "__proto__", "constructor", "toString"),
    *("%", "_", "*", "[a]", ".*", ".", "..", "a/b", ".hidden", "x.json", "x.tmp", "x.lock", "-x", "CON"),
    *("\u00e9", "e\u0301", "\u00df\u0130", "\ufb01", "\u4e2d\u6587", "\u202eabc", "\U0001f600", "\ufffd", "\uffff"),
    *("a\0b", "\0", "a\ud83db", "\ude00"),
)
LONG = ("x" * 256, "\u00e9" * 2_100, "\U0001f600a" * 14_000, "y" * 1_100_000)

SEPARATORS = (":", "/", ".", "_", "|", "\0", "-", " ", ",", "::", "__", "\x1f", "\n", "\t", "#", "@", "\\", ";", "")

# Look-alike pairs. The first string matches the second if a store normalises it or reads it as a pattern.
TWINS: tuple[Pair, ...] = (
    *(("Box", "box"), ("\u00c9", "\u00e9"), ("stra\u00dfe", "strasse"), ("\u00e9", "e\u0301"), ("\u00e9", "e")),
    *(("\ufb01", "fi"), ("\u4e2d", "\u6587"), ("\U0001f600", "\U0001f601"), ("a\u0141", "aA")),
    *(("a", "a "), ("a", " a"), ("a", "a."), ("a", "a\n"), ("a", "ab"), ("a", "ba"), ("a", "a.json"), ("a", "./a")),
    *(("a", "a:b"), ("a", "a/b"), ("a", "a.b"), ("a", "a_b"), ("a", "a|b"), ("a", "a-b"), ("a", "a\0b")),
    *(("a_b", "a-b"), ("a%", "abc"), ("a*", "abc"), ("a?c", "abc"), ("a.c", "abc"), ("[a]", "a"), ("a\\b", "ab")),
    *(
        ("a/b", "a_b"),
        ("a b", "a_b"),
        ("a:b", "a_b"),
        ("a/b", "a%2Fb"),
        ("a:b", "a%3Ab"),
        ("a b", "a+b"),
        ("a/b", "a-b"),
    ),
    *(("1", "01"), ("1", "1.0"), ("10", "1e1"), ("", "default"), ("", "_"), ("Aa", "BB"), ("ab", "ba")),
    *(("a\ud83d", "a\ud83e"), ("a\ud83d", "a\ufffd"), ("a\ud83d", "a?"), ("a\0b", "a\0c"), ("a\0", "a")),
    *(("n" * length + "1", "n" * length + "2") for length in (16, 36, 64, 128, 255, 1100)),
)


def padded(text: str, length: int) -> str:
    """Pads the text with `length` two-byte characters, so that it takes several writes, which may split a character.

    Both ends stay ASCII, because they are all that a report shows.
    """
    if not length:
        return text
    return text.ljust(20, ".") + "\u00e9" * length + "." * 10


def shifted(separator: str) -> tuple[Pair, Pair]:
    """Returns two different pairs that are the same once joined by the separator."""
    return (f"a{separator}b", "c"), ("a", f"b{separator}c")


def related_pairs() -> Iterator[tuple[Pair, Pair]]:
    """Yields pairs of two-part keys that a careless store treats as the same key."""
    yield ("a", "b"), ("b", "a")
    yield from map(shifted, SEPARATORS)
    yield ("a\\", ":b"), ("a:\\", "b")  # escaping the separator, but not the escape
    for first, second in TWINS:
        yield (first, "h"), (second, "h")
        yield ("s", first), ("s", second)


# Numbers near the limits of 32-bit integers, single floats and doubles, and times that are not whole seconds.
EDGES = (0, 1, 999, 1_990, 2**24 + 1, 2**31 - 1, 2**31, 2**32 - 1, 2**32 + 1, 10**15 + 1)
