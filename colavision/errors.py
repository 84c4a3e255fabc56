"""The errors that users are shown without a traceback."""


class ColaError(Exception):
    """A mistake the user can mend. The message names the file, row, cause and remedy."""


class SetupError(ColaError):
    """A fault that every row would meet, such as a missing model or a refused key. It stops the whole job."""
