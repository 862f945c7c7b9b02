"""A target is a backend that is being checked. It runs in this process, or in a child that speaks JSON lines."""
