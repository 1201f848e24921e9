"""Categories, sums that merge by addition, and the formulas that turn sums into values. Nothing here knows a recipe."""
