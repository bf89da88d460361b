"""A receipt as people read it."""
