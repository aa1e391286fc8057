"""What a way of storing images costs in the pixels that the model sees."""
