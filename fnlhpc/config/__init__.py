"""The configuration: its keys, their limits, and TOML in and out."""
