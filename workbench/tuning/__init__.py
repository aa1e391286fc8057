"""From measurements to decisions: the search, forecasts, the recommendation and advice."""
