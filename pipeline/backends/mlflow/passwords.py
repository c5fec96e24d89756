"""Keeps the passwords in a store's URI out of messages."""

import re
from urllib.parse import quote, quote_plus, unquote

# People paste passwords that hold `/`, `#` or `@` without escaping them, which `urlsplit` would misread.
BEFORE_HOST = re.compile(r"://[^:/]*:(.+)@")
IN_QUERY = re.compile(r"(?:[?&;]|%3B)[\w-]*(?:password|passwd|pwd|token|secret)(?:=|%3D)([^&;]+)", re.I)


def masked(text: str, *uris: str) -> str:
    """Replaces each password of these URIs in `text` with `***`, whether it is escaped or not."""
    spellings = set()
    for uri in uris:
        for password in IN_QUERY.findall(uri) + BEFORE_HOST.findall(uri):
            plain = unquote(password)
            spellings |= {password, plain, quote(plain, safe=""), quote_plus(plain)}
            # A parser that stops at such a character quotes one piece, taking it for a host or a port.
            spellings |= set(re.split(r"[/?#@]", password))
    for spelling in sorted(spellings - {""}, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])", "***", text)
    return text
