"""The translations of timm's augmentation policies, and of its Mixup."""
