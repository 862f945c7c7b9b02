"""The files that users keep: traces and histories."""
