"""A trace as a test for the backend's own suite."""
