"""Launchers, signals, batch jobs and the resources that a run needs."""
