"""Goldens as tests: `assert_test`, and the one run that a pytest session stores."""
