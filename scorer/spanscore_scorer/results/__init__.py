"""From scores to outcomes and pass rates, by one rule for every command, page and report."""
