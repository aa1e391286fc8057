"""The translations of timm's crops, resizes and erasing."""
