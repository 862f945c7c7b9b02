"""The command line, and the work of each command."""
