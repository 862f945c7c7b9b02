"""The drain as a contract. It is a design alone: no backend implements it."""

from leaseproof_spec.authoring import Contract
from leaseproof_spec.drain import design

drain = Contract("drain", start=None)
drain.design = design
