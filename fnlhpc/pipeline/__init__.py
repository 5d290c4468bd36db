"""The stages of a run, one a file. Under a launcher, every rank calls a stage together."""
