"""One module a subcommand, each with a `command`. cli.py lists them."""
