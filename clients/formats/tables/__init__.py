"""Tables: CSV, TSV, JSON Lines and XES."""
