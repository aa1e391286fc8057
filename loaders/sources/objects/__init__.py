"""Helpers for sources that are Python objects: fetching their items and inferring fields."""
