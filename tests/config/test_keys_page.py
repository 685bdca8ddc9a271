from pgl_dist.config.families import trainers
from pgl_dist.config.recipes import recipes
from scripts.write_keys import PAGE, page


def test_the_page_of_keys_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "docs/keys.md is stale. Run: make keys"


def test_every_key_and_recipe_has_a_row():
    rows = {line.split("`")[1] for line in page().splitlines() if line.startswith("| `")}
    keys = {name for spec in trainers().values() for name in spec.schema.model_fields}
    assert rows == keys | set(recipes())
