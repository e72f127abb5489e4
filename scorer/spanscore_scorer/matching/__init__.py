"""Compares values by meaning: JSON data, schemas and text that redaction has masked."""
