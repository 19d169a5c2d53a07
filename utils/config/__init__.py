"""The configuration: its schema, and the loader of TOML files."""
