"""Turning calls into calls on a backend. Each Python file has its twin for Node beside it."""
