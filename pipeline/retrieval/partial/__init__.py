"""Search inside shapes: for a part among the bodies of assemblies, and for a piece on any surface."""
