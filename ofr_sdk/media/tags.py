"""The tags of a video file that are carried into a new one."""

from __future__ import annotations

import re
from collections.abc import Mapping

CREDIT = "restored_by"
"""The tag that says what restored a film."""
# Tags that describe the old file's coding, or that are written afresh.
_STALE = re.compile(
    r"(duration|bps|number_of_\w+|_statistics_\w+)(-\w+)?|encoder|vendor_id|timecode|reel_name"
    r"|major_brand|minor_version|compatible_brands|alpha_mode",
    re.IGNORECASE,
)


def lasting_tags(tags: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if not _STALE.fullmatch(key)}


def name_of(tags: Mapping[str, str], name: str) -> str:
    """A tag's name as `tags` spells it, since containers differ in case."""
    return next((key for key in tags if key.lower() == name), name)
