"""Checks on what an agent gives away, says and lets itself be told."""
