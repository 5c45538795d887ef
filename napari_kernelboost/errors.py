"""What a job raises besides ValueError."""


class Cancelled(Exception):
    """The caller's `cancel` callback asked for the job to end.

    Not a RuntimeError, which napari's workers swallow.
    """
