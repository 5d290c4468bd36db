"""The error that a user can put right."""


class InputError(ValueError):
    """A mistake in what the user gave. The message names the file or key, the cause and the fix."""
