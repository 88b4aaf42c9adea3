"""What is trained when, and by which optimisers."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from ofr_sdk.errors import SettingError
from ofr_sdk.training.loop.muon import Muon
from ofr_sdk.training.losses.objective import Aim
from ofr_sdk.training.networks.base import Network
from ofr_sdk.training.recipes.recipe import Optimiser, Recipe


class Optimisers:
    """Adam, or Muon on the convolution kernels and Adam on the rest."""

    def __init__(
        self,
        parameters: list[nn.Parameter],
        settings: Optimiser,
        kernel_ranks: tuple[int, ...] = (4,),
    ) -> None:
        self.parameters, self.settings = parameters, settings

        def is_kernel(p: nn.Parameter) -> bool:
            return bool(settings.muon_rate) and p.ndim in kernel_ranks and len(p) > 1

        self.rates: dict[torch.optim.Optimizer, float] = {}
        unset, cuda = parameters[0].new_zeros(()), parameters[0].is_cuda
        if kernels := [p for p in parameters if is_kernel(p)]:
            self.rates[Muon(kernels, unset.clone(), settings.muon_decay)] = settings.muon_rate
        if others := [p for p in parameters if not is_kernel(p)]:
            adam = torch.optim.AdamW(
                others,
                unset,
                settings.betas,
                weight_decay=settings.decay,
                fused=not cuda,
                capturable=cuda,
            )
            self.rates[adam] = settings.rate

    def set_pace(self, pace: Tensor) -> None:
        for optimiser, rate in self.rates.items():
            optimiser.param_groups[0]["lr"].copy_(rate * pace)

    def state_dict(self) -> list[dict]:
        return [optimiser.state_dict()["state"] for optimiser in self.rates]

    def load_state_dict(self, states: list[dict]) -> None:
        """The moments come from the file, and the settings stay the recipe's."""
        for optimiser, state in zip(self.rates, states, strict=True):
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


@dataclass(frozen=True)
class Phase:
    name: str
    aim: Aim
    steps: range
    trained: list[str]
    """The names of its parameters."""
    optimisers: Optimisers

    def pace(self, step: int) -> float:
        """The factor on the learning rates."""
        settings, done = self.optimisers.settings, step - self.steps.start
        progress = done / len(self.steps)
        rising = (done + 1) / max(settings.warm_up, 1)
        falling = (1 - progress) / max(1 - settings.flat, 1e-12)
        return min(1, rising, falling) / 2 ** sum(progress >= at for at in settings.halvings)


def plan(recipe: Recipe, network: Network) -> list[Phase]:
    """One phase for a restorer. ANCHOR has its field, its strength, and Guide's fine-tuning."""
    named = {n: p for n, p in network.named_parameters() if not n.startswith("raft.")}
    restorer = [name for name in named if not name.startswith(("corrector.", "judge."))]
    phases: list[Phase] = []

    def add(name: str, aim: Aim, count: int, trained: list[str], settings: Optimiser) -> None:
        first = phases[-1].steps.stop if phases else 0
        if count:
            optimisers = Optimisers(
                [named[key] for key in trained], settings, (2, 4) if aim == "judge" else (4,)
            )
            phases.append(Phase(name, aim, range(first, first + count), trained, optimisers))

    anchor, usual = recipe.anchor, recipe.optimiser
    if anchor.guided_steps and anchor.variant != "guide":
        raise SettingError('anchor.guided_steps needs anchor.variant = "guide"')
    if anchor.variant == "none":
        if not (part := [name for name in restorer if name.startswith(usual.only)]):
            raise SettingError(f"optimiser.only is {usual.only!r}, but no tensor's name begins so")
        add("restorer", "restore", recipe.steps, part, usual)
        return phases
    if anchor.variant == "judge":
        add("judge", "judge", recipe.steps, [n for n in named if n.startswith("judge.")], usual)
        return phases
    strength = "corrector.strength"
    field = [name for name in named if name.startswith("corrector.") and name != strength]
    add("field", "correct", recipe.steps, field, usual)
    calibration = Optimiser(rate=anchor.strength_rate, flat=0.0)
    add("strength", "correct", anchor.strength_steps, [strength], calibration)
    gentle = replace(usual, rate=anchor.guided_rate, muon_rate=0.0, decay=0.0)
    add("guided", "guided", anchor.guided_steps, restorer, gentle)
    return phases
