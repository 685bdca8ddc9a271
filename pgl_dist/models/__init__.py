"""One folder for each model family. `config/families.py` lists them."""
