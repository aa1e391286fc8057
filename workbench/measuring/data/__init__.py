"""The data under study: its splits, its sample, and whether it has changed."""
