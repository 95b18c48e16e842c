"""From detector output to normalised features: objects, cuts, truth tagging and weights."""
