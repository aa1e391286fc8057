"""Getting batches onto an accelerator: pinned memory, a side stream, and decoding there."""
