"""Reading users' files into a table."""
