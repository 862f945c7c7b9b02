"""For maintainers: what regenerates the shipped suite, and what the tests run the command with."""
