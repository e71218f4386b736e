"""The command line: thin shells around `api`. typer and rich appear only here."""
