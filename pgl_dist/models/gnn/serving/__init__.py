"""What `predict` is made of: reading new data as a run read its own, and k-hop neighbourhoods."""
