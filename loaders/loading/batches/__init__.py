"""One batch's way from the engine to the trainer."""
