"""Search inside shapes: for a part among the bodies of assemblies, and for a piece on any surface."""

from pipeline.errors import UserError


def refuse_with_partial(**options: bool) -> None:
    """Refuses the options that compare shapes at another size, or by their descriptors."""
    if given := [name.replace("_", "-") for name, is_set in options.items() if is_set]:
        raise UserError(f"partial compares surfaces at their true size, so leave out {' and '.join(given)}.")
