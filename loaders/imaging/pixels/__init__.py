"""Kernels that work on finished pixels: colours, blurs, warps and padding."""
