"""A parallel run: its lanes, each an ordinary run of one task, and the merge queue that lands their work."""
