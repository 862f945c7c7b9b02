"""What a run found: as data, and as text, JSON, JUnit and HTML."""
