"""The words in which a contract is written. `docs/own-contracts.md` and `docs/language.md` describe them."""

from leaseproof_spec.core.aspects import Blame, Commits, Concurrency, Exports, Mismatch, Scope, Splitting
from leaseproof_spec.core.calls import Call, Raised
from leaseproof_spec.core.contract import Contract
from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.induction import Machine, SmallSteps, Transition, Unknowns
from leaseproof_spec.core.patterns import ANY, ANY_ERROR, INTERRUPTED, any_text, between, unordered, with_other_keys
from leaseproof_spec.core.replacing import replaceable
from leaseproof_spec.core.shapes import (
    ANYTHING,
    FLAG,
    TEXT,
    WORD,
    Shape,
    callback,
    clock,
    duration,
    either,
    integers,
    list_of,
    names,
    one_of,
    optional,
    options,
    record,
    such_that,
    text,
    whole,
)
from leaseproof_spec.core.table import (
    NO_STATE,
    WHOLE_STATE,
    Binding,
    Capabilities,
    Command,
    Free,
    Key,
    Situation,
    backend_clock,
    free,
    nothing,
)
from leaseproof_spec.core.terms import Clause, Point, Reading, Step, Terms
from leaseproof_spec.core.terms import UndefinedUseError as Undefined
from leaseproof_spec.core.values import Frozen, Pattern, Record

__all__ = [
    "ANY", "ANYTHING", "ANY_ERROR", "FLAG", "INTERRUPTED", "NO_STATE", "TEXT", "WHOLE_STATE", "WORD",
    "Binding", "Blame", "Call", "Capabilities", "Clause", "Command", "Commits", "Concurrency", "Contract", "Draw",
    "Exports", "Free", "Frozen", "Key", "Machine", "Mismatch", "Pattern", "Point", "Raised", "Reading", "Record",
    "Scope", "Shape", "Situation", "SmallSteps", "Splitting", "Step", "Terms", "Transition", "Undefined", "Unknowns",
    "any_text", "backend_clock", "between", "callback", "clock", "duration", "either", "free", "integers", "list_of",
    "names", "nothing", "one_of", "optional", "options", "record", "replaceable", "such_that", "text", "unordered",
    "whole", "with_other_keys",
]  # fmt: skip
