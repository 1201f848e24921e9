"""From sums to values: the rules, lookups and late labels that a task holds. Nothing here knows the recipe."""
