"""The record file, which docs/format.md specifies, and the interface of all that can be read."""
