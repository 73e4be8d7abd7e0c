"""The result of ``ordstat.fit``, one side of it a file."""
