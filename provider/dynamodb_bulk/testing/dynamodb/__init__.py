"""Tables, items, capacity and their metrics."""
