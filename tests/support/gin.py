"""The manual's GIN, taken from its page."""

from tests.support.paths import ROOT

_example = (ROOT / "docs" / "own-model.md").read_text().split("```python\n")[1]
_names = {"__name__": __name__}
exec(_example.partition("\nrun = ")[0], _names)
GIN = _names["GIN"]
