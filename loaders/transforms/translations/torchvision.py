"""The translations of those of torchvision's classes that have no namesake of the same meaning."""
