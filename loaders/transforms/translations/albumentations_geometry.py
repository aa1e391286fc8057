"""The translations of albumentations' crops, resizes, flips, warps and dropout."""
