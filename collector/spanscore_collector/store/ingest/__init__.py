"""From the inbox into the tables."""
