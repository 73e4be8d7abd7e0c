"""Users' tables, made into clean pandas columns."""
