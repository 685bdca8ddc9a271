"""The trainer that samples neighbourhoods."""
