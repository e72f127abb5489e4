"""Metrics of an agent's course: loops, wasted steps, recovery and completion."""
