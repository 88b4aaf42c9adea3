"""The errors that callers can act on. The command line prints each as one line."""


class OfrError(Exception):
    """Base of every error that this package raises on purpose."""


class SettingError(OfrError, ValueError):
    """An option or a recipe setting is unknown or out of range."""


class FrameError(OfrError, ValueError):
    """A frame has the wrong type, shape or values."""


class MediaError(OfrError):
    """A film cannot be read or written without loss."""


class EngineError(OfrError):
    """An engine is missing, damaged or too new, or gave a result that is not finite."""


class CheckpointError(OfrError):
    """A checkpoint is missing, damaged or does not fit its architecture."""


class BackendError(OfrError):
    """A back end that was asked for cannot load, or failed its self-check."""
