"""Where `assert_test` leaves its runs for the pytest plugin. It imports nothing, as every pytest session loads it."""

gatherers: list[list[str | None]] = []
"""One for each session under way, the innermost last. An item is an encoded run, or None for one that broke off."""
