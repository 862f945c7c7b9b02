"""What shows over a store's lifetime: leaks, and an upgrade from an older version."""

from collections.abc import Callable, Sequence
from functools import partial

from leaseproof_fuzz.faults.cases import MIXED, REQUIRED_WALKS, Case, Sighting, by, walks
from leaseproof_fuzz.faults.endings import LOOK, READ, WRITE
from leaseproof_fuzz.faults.sites import REOPENING, Site, Survey
from leaseproof_fuzz.generation import Walk
from leaseproof_spec.core.calls import Call, Fault
from leaseproof_spec.core.faults import CLOSE, KILL, OLD

_FEW_ROUNDS, _MANY_ROUNDS = 4, 26


def leaks(survey: Survey) -> list[Case]:
    """A few rounds show whether descriptors grow at all. Only many can tell a leak from a pool."""
    alphabet, plain = survey.alphabet, survey.plain

    def repeated(calls: Sequence[Call], rounds: int) -> list[Call]:
        walk = Walk(survey.model, alphabet.reading, plain.setup)
        for call in alphabet.labelled([*calls] * rounds, len(plain.setup)):
            if alphabet.step(walk.state, call) and alphabet.admits([*walk.calls, call]):
                walk.do(call.op, *call.args)
        return walk.calls[len(plain.setup) :]

    def reopening(rounds: int) -> list[Call]:
        return [REOPENING, READ] * rounds

    def failing(point: str, rounds: int) -> list[Call]:
        return [WRITE._replace(fault=Fault("EIO", point))] * rounds

    def case(make: Callable[[int], list[Call]]) -> Case:
        def follow(sighting: Sighting) -> list[Case]:
            has_grown = sighting.descriptors >= _FEW_ROUNDS - 1
            return [Case(MIXED, (*plain.setup, *make(_MANY_ROUNDS), Call(CLOSE)))] if has_grown else []

        return Case(MIXED, (*plain.setup, *make(_FEW_ROUNDS), Call(CLOSE)), follow=follow)

    each_transition = [each.call for each in survey.transitions if not each.is_variation]
    makers: list[Callable[[int], list[Call]]] = [partial(repeated, each_transition)]
    if survey.model.has("durable"):
        makers.append(reopening)
        makers += [partial(failing, name) for name in ("write", "read") if name in {p.name for p in plain.points}]
    return list(map(case, makers))


def upgrades(survey: Survey) -> list[Case]:
    """The two versions may read the contract differently, so the old one only writes and the new one only looks."""

    def written(site: Site, fault: Fault | None = None) -> Case:
        return Case(site.op, (*by(OLD, *site.setup, site.call._replace(fault=fault)), LOOK, REOPENING, LOOK))

    def walked(calls: Sequence[Call], number: int) -> Case:
        looks = survey.runner.walk(calls).calls[len(calls) :]
        return Case(MIXED, (*by(OLD, *calls), *looks), number < REQUIRED_WALKS)

    sites = [site for site in survey.all_sites if site.writes and REOPENING not in site.setup]
    random = filter(None, walks(survey, lambda op: op == survey.plain.op))
    return [
        *map(written, sites),
        written(survey.plain, Fault(KILL)),
        *(walked(calls, number) for number, calls in enumerate(random)),
    ]
