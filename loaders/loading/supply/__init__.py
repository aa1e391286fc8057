"""Where a batch's bytes come from: the data itself, blocks read ahead, or a disk cache."""
