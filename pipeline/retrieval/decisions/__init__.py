"""What people have said about a run's shapes: labels, names of groups, and which copy to keep."""
