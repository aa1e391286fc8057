"""The threads that read, decode and transform, and the queues between them."""
