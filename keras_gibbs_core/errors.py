"""The errors that a caller may want to tell apart."""


class VerificationError(Exception):
    """A certificate does not match its files or its data. The message names what differs."""


class LabelError(ValueError):
    """Labels or answers do not fit the model's classes."""


class RequirementError(ValueError):
    """No cut-off provably meets what `require` asks for."""


class PremiseError(ValueError):
    """The data contradict a premise of the guarantee. The message names the ways on."""


class SeenDataError(PremiseError):
    """The model is known to depend on the rows that were to be held out."""
