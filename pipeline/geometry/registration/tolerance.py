"""How far apart two surfaces may be and still count as copies."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pipeline.errors import UserError
from pipeline.geometry.sampling import MILLIMETRES


@dataclass(frozen=True)
class Tolerance:
    """A share of the part's length, or a distance. `auto` is only what exporting explains."""

    share: float = 0.0
    mm: float = 0.0
    auto: bool = False

    @classmethod
    def parse(cls, text: str) -> Tolerance:
        if text == "auto":
            return cls(auto=True)
        found = re.fullmatch(rf"(\d*\.?\d+(?:e-?\d+)?)\s*(%|{'|'.join(MILLIMETRES)})", str(text).strip())
        if not found or not 0 < float(found[1]) < (20 if found[2] == "%" else 1e9):
            raise UserError(
                f"'{text}' is not a tolerance. Write a distance above zero with its unit (0.05mm, 0.002in), "
                "a share of the part's length below 20% (0.5%), or auto."
            )
        amount, unit = float(found[1]), found[2]
        return cls(share=amount / 100) if unit == "%" else cls(mm=amount * MILLIMETRES[unit])

    def __str__(self) -> str:
        if self.auto:
            return "what exporting explains (rounding, and the facets of curved faces)"
        return f"{self.mm:g} mm" if self.mm else f"{100 * self.share:g}% of a part's length"

    def in_radii(self, length: float, radius: float) -> float:
        """For a part whose `length` is in radii and whose `radius` is in mm."""
        return self.share * length + self.mm / radius
