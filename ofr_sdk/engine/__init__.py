"""Engines: the file, its manifest, and the order in which its stages run."""

from ofr_sdk.engine.file import SHIPPED, Engine

__all__ = ["SHIPPED", "Engine"]
