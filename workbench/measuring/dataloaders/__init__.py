"""The user's own torch DataLoader: timing its stages, and finding its files and transforms."""
