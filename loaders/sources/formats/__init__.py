"""One module for each way in which people keep a dataset."""
