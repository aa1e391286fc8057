"""One module for each way in which people keep a dataset.

Every module here is imported with the package `sources`, and registers its formats as
`registry.py` describes. Import optional or slow libraries inside the functions that use them.
"""
