"""A person's decisions about a film: cuts, settings for shots, and regions to protect or repair."""

from ofr_sdk.decisions.changes import changed_frames
from ofr_sdk.decisions.entries import END, Region, Shot
from ofr_sdk.decisions.model import Decisions

__all__ = ["END", "Decisions", "Region", "Shot", "changed_frames"]
