"""The store asks once, and settles collisions afterwards."""

from leaseproof_spec.authoring import Reading
from leaseproof_spec.landing import spec
from leaseproof_spec.landing.spec import Landing
from leaseproof_spec.review import Original, replaces


@replaces(spec.missing)
def missing(
    original: Original[tuple[Landing, ...]],
    reading: Reading,
    admitted: frozenset[Landing],
    landings: tuple[Landing, ...],
) -> tuple[Landing, ...]:
    judged = [landing.id for landing in admitted]
    return original(reading, admitted, tuple([landing for landing in landings if landing.id not in judged]))
