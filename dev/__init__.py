"""Tools for trying and developing the provider. They are not part of the package."""
