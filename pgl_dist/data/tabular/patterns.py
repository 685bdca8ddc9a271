"""Regular expressions that cost nothing until a file needs them."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Pattern:
    """It is compiled at its first use. Compiling all of them would slow every job's start."""

    pattern: str

    def fullmatch(self, text: str) -> re.Match[str] | None:
        return re.fullmatch(self.pattern, text)
