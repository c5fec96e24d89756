"""The pages' files, and the Jinja environment that fills them in."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

WEB = Path(__file__).parent / "web"
NAME_LENGTH = 100


def shortened(name: str) -> str:
    """Shortens a path from the front, since its end says the most."""
    return name if len(name) <= NAME_LENGTH else "…" + name[1 - NAME_LENGTH :]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


templates = Environment(
    loader=FileSystemLoader(WEB),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {"shortened": shortened, "commas": "{:,}".format, "counted": counted}
templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
