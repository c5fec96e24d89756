# Your own parts, in folders that are projects or suppliers and not classes.
labels: none
split: none
