"""Scripts that people write instead: no checks, no index, no shuffle. Each takes SOURCE and an output FOLDER."""
