"""The command line, which is thin over the library."""
