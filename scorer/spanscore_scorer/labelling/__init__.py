"""People's verdicts on cases, and what they show about the metrics."""
