"""What the default engine does in idle gaps: it consolidates cells, and looks for slots and relations."""
