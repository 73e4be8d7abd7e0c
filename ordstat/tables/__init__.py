"""Tables as data, and one renderer a format. No statistics are computed here."""
