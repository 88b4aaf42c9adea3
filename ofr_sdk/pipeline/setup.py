"""What the steps of one stream share."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ofr_sdk.analysis.flow import Preset
from ofr_sdk.analysis.repairs import Judge
from ofr_sdk.backends.base import Runner
from ofr_sdk.decisions import Decisions
from ofr_sdk.decisions.entries import STRENGTHS
from ofr_sdk.engine.manifest import Traits
from ofr_sdk.pictures.view import Box, Size
from ofr_sdk.pipeline.tasks import Inline
from ofr_sdk.strengths import Strengths


@dataclass(frozen=True)
class Setup:
    """The engine, the user's settings and the threads."""

    runner: Runner
    strengths: Strengths
    area: Box | str = "auto"
    """The picture area, "auto" or "full"."""
    judge: Judge | None = None
    pool: Inline = field(default_factory=Inline)
    stabilise: float = 0.0
    decisions: Decisions = field(default_factory=Decisions)
    has_matte: bool = False

    @property
    def traits(self) -> Traits:
        return self.runner.engine.manifest.traits

    def preset_at(self, size: Size) -> Preset:
        """The flow's settings for small copies of this size."""
        return self.traits.flow.at(size, self.traits.reduced)

    @property
    def restores(self) -> bool:
        """False if every frame is to keep its own picture."""
        marks = self.has_matte or self.decisions.marks_repairs
        return not self.strengths.off or marks or self.decisions.turns_on(*STRENGTHS)

    @property
    def refines(self) -> bool:
        """Whether the host adds to the network's work: hairs, stains, uprights and restraint.

        An engine of format 1 must behave as it did, and is never `reduced`.
        """
        return self.traits.reduced

    @property
    def seeks_lingering(self) -> bool:
        """Whether hairs and stains are looked for."""
        wanted = self.strengths.dirt > 0 or self.decisions.turns_on("dirt")
        return wanted and self.traits.masks and self.refines

    @property
    def steadies(self) -> bool:
        """Whether any frame is to have its weave removed."""
        return self.stabilise > 0 or self.decisions.turns_on("stabilise")

    @property
    def device(self) -> Inline:
        """The pool for tasks that touch the runner, which not every runner allows in threads."""
        return self.pool if self.runner.concurrent else Inline()

    def at(self, frame: int) -> Setup:
        """With the strengths, `stabilise` and area that the decisions give this frame."""
        if not (settings := self.decisions.settings_at(frame)):
            return self
        strengths = {name: settings.pop(name) for name in STRENGTHS if name in settings}
        return replace(self, strengths=replace(self.strengths, **strengths), **settings)
