"""The Loader. `epoch.py` shows the way of a batch, from its indices to the trainer."""
