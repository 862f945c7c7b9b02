"""Calls that overlap on one instance. There is no point to pause at, so the second call starts some turns later."""

from collections.abc import Iterator, Sequence

from leaseproof_fuzz.faults.cases import Case, Firsts, case_at, interleaved
from leaseproof_fuzz.faults.endings import LOOK, READ, WRITE
from leaseproof_fuzz.faults.plans.races import Pair, pairs
from leaseproof_fuzz.faults.running import schedule
from leaseproof_fuzz.faults.sites import Site, Survey
from leaseproof_spec.core.calls import Call

_BURSTS = (3, 12, 32)
_MOST_TURNS = 300
_TURNS_FOR_SHARPEST, _TURNS_FOR_OTHERS = 6, 1
"""At how many turns of a call a rival is required to start. They are spread evenly over the call."""
_FURTHER_TURNS = 20


def overlaps(survey: Survey) -> list[Case]:
    all_pairs, plain = pairs(survey), survey.plain
    at_once = [_together(survey, pair, 0) for pair in all_pairs]
    # Each call starts as another returns, while a third is still waiting.
    handovers = [_burst(survey, plain, [0, 0, *["return"] * 3])]
    for pair in all_pairs:
        rest = pair.rival._replace(overlap=0), WRITE._replace(overlap="return")
        handovers.append(pair.case(pair.site.call, *rest, LOOK, is_required=not pair.rank))
    is_first = Firsts()
    sites = [site for site in survey.main_sites if not site.is_in_parts]
    sites = [site for site in sorted(sites, key=lambda site: not site.writes) if is_first(site.op)]
    bursts = [_burst(survey, site, [0] * (size - 1)) for size in _BURSTS for site in sites]
    # Two like writes show most races, so they go first at all their turns.
    like_writes, *others = [*_staggered(survey, all_pairs)] or [[]]
    staggered = [*like_writes, *interleaved(*others)]
    return interleaved(at_once, bursts, staggered[::2], handovers, staggered[1::2])


def _together(survey: Survey, pair: Pair, turn: int, *, is_required: bool = True) -> Case:
    """Two reads at once come first on a server, or the second call would spend the whole race on connecting."""
    warm_up = [READ, READ._replace(overlap=0)] if survey.has_sockets else []
    return pair.case(*warm_up, pair.site.call, pair.rival._replace(overlap=turn), LOOK, is_required=is_required)


def _burst(survey: Survey, site: Site, delays: Sequence[int | str]) -> Case:
    """The site's call, many times at once."""
    copies: Sequence[Call] = survey.alphabet.labelled([site.call] * len(delays), len(site.setup) + 1)
    if not survey.alphabet.admits([*site.setup, site.call, *copies]):
        copies = [WRITE] * len(delays)
    rest = [call._replace(overlap=delay) for call, delay in zip(copies, delays, strict=True)]
    return case_at(site, [site.call, *rest, LOOK])._replace(may_be_undecided=len(delays) > 3)


def _staggered(survey: Survey, all_pairs: Sequence[Pair]) -> Iterator[list[Case]]:
    """For each pair, cases at many turns. The pairs of one site are required at different turns."""
    lengths: dict[tuple[Call, ...], int] = {}
    for pair in all_pairs:
        calls = (*pair.site.setup, pair.site.call)
        if calls not in lengths:
            lengths[calls] = _turns_of(survey, pair.site)
        length = lengths[calls]
        count = _TURNS_FOR_SHARPEST if pair.site.is_main and not pair.rank else _TURNS_FOR_OTHERS
        offset = (0.5 + pair.rank * 0.618) % 1  # the golden ratio leaves no long gap, however many pairs there are
        required = {1 + int((number + offset) * length / count) for number in range(count)} if length else set()
        further = range(1, length + 1, 1 if count > 1 else 1 + length // _FURTHER_TURNS)
        turns = [*sorted(required), *(turn for turn in further if turn not in required)]
        yield [_together(survey, pair, turn, is_required=turn in required) for turn in turns]


def _turns_of(survey: Survey, site: Site) -> int:
    """A call's turns are counted only while it has company, so another is set to start long after it."""
    calls = survey.endings.fill([*site.setup, site.call, READ._replace(overlap=_MOST_TURNS)]) or ()
    with survey.runner.in_phase("overlap"):
        run = schedule(survey.runner, calls) if survey.model.admits(calls) else None
    return min(*run.turns.values(), _MOST_TURNS) if run and run.turns else 12
