"""From node data as it was read to the rows that a first layer takes. It needs no Paddle."""
