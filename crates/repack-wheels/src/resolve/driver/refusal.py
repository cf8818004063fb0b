"""An error that repack shows as its own."""


class Refusal(Exception):
    """It is none of pip's errors, so that pip does not pass over it and try something else."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
