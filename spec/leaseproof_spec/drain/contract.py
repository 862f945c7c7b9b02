"""The drain as one value. It is a design alone: no backend implements it."""

from leaseproof_spec.core.contract import Contract
from leaseproof_spec.core.terms import Terms
from leaseproof_spec.drain import design

drain = Contract(Terms("drain"), None, design=design)
