"""Tables of any origin: delimited text, Parquet, Arrow and pandas."""
