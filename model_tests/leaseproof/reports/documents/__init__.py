"""What each kind of report says. Each module builds blocks of `reports.document`, and knows no format."""
