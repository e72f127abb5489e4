"""What code can say exactly about the numbers, dates and ids of a claim."""
