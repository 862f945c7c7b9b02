"""Traces with faults in them: how they are made, judged and minimised."""
