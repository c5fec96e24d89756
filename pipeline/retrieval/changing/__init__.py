"""What `sync`, `add` and `remove` share: reading what has changed, planning the edit, and committing it."""
