"""Scoring on a server: the processes that `spanscore serve` starts for it, and what they share."""
