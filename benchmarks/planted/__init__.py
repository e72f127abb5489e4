"""Traffic in which the cause of each failure is known. The domains and their wordings are model-written."""
