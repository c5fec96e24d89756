"""What the commands do: prepare, train, add, sweep, evaluate and the demo."""
