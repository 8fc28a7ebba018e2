"""STAC: from items, searches and catalogues to sources."""
