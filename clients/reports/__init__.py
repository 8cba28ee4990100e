"""Pages and spreadsheets of results."""
