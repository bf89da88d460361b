"""Transfers to and from Unity Catalog volumes, through the Databricks Files API."""
