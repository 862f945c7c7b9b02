"""The store that needs a PostgreSQL server."""
