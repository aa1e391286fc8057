"""Plots, tables, words and pages, drawn from results alone."""
