"""Backends that test the tester: conforming ones that take each permitted option, and ones with a planted fault."""
