"""ANCHOR (arXiv 2608.09342): takes back a restorer's changes where the footage is against them.

No code is published. docs/training.md lists the choices that the paper leaves open.
"""

from ofr_sdk.training.networks.anchor.config import AnchorConfig
from ofr_sdk.training.networks.anchor.corrector import Anchor, Anchored

__all__ = ["Anchor", "AnchorConfig", "Anchored"]
