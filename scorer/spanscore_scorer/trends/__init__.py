"""Pass rates of live traffic over time and by version, and the drops in them."""
