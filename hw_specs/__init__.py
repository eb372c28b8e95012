"""The shipped hardware specs, one TOML file per machine."""
