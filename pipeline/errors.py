"""The errors that users are meant to see."""


class UserError(Exception):
    """A fault that the user can put right. The message names the cause and what to change."""


class ShortcutFailed(UserError):
    """A GPU did not take a faster path. It may be unusable in that process now, but not in a new one."""


def require_format(found: object, supported: int, what: str) -> None:
    """Refuses something that a later release stored."""
    if not isinstance(found, int):
        raise UserError(f"{what} has no format version, so shapecluster did not write it.")
    if found > supported:
        raise UserError(
            f"{what} has format version {found}, and this release reads up to {supported}: "
            "upgrade shapecluster."
        )
