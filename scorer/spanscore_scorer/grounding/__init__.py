"""Checks the claims of an answer against its evidence, without a language model."""
