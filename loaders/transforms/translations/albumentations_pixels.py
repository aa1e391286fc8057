"""The translations of albumentations' changes of colours and levels, its blurs and its noise."""
