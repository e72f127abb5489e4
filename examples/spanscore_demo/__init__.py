"""A small support agent, traced with spanscore: what `spanscore demo` runs."""

SERVICE = "spanscore-demo"
