"""Networks that turn a batch of shapes into local and global features."""
