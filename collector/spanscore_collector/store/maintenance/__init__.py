"""Work on a whole store: backup, export, pruning and reading its spans again."""
