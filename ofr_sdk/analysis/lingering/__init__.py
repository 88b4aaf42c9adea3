"""Damage that lasts several frames: hairs in the gate, and stains.

A network compares a frame with its two neighbours, so it takes these for part of the scene. Each
thing that is found is removed only if the evidence rules the scene out. Otherwise it is listed.
"""
