"""From a list of transforms to the rows that kernels run: checking, planning and explaining."""
