"""``python -m ordstat``."""

from ordstat.cli.commands import main

main()
