"""DistDGL's layout: each rank holds one part, and answers the other ranks' requests for it."""
