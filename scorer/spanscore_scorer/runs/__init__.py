"""Calling an application on goldens, and the record of how it did."""
