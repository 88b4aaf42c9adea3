"""One optimiser step after another, for every model, size and phase."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ofr_sdk.errors import OfrError
from ofr_sdk.recurrence import Tensors
from ofr_sdk.training.networks.base import Network
from ofr_sdk.training.objective import Objective
from ofr_sdk.training.phases import Optimisers, Phase, plan
from ofr_sdk.training.pool import Region
from ofr_sdk.training.processes import Process
from ofr_sdk.training.recipe import Recipe
from ofr_sdk.training.unroll import unroll

_PATIENCE = 25
"""Steps in a row without a finite gradient, after which the run has diverged."""


class Trainer:
    """`average` is the result. All randomness comes from the seed, the rank and the step."""

    def __init__(
        self, recipe: Recipe, network: Network, objective: Objective, process: Process
    ) -> None:
        self.recipe, self.process, self.step = recipe, process, 0
        self.network = network.to(process.device)
        for kernel in (p for p in network.parameters() if p.ndim == 4):
            kernel.data = kernel.data.to(memory_format=torch.channels_last)
        self.average = copy.deepcopy(network).requires_grad_(False).eval()
        self.objective = objective.to(process.device)
        self.phases = plan(recipe, network)
        self.critic = None
        if objective.discriminator:
            settings = replace(recipe.optimiser, muon_rate=0.0, decay=0.0)
            self.critic = Optimisers(list(objective.discriminator.parameters()), settings)
        self.scaler = torch.GradScaler(process.device.type, enabled=process.dtype == torch.float16)
        self._phase: Phase | None = None
        self._averaged: list[Tensor] = []
        self._failures = 0

    @property
    def steps(self) -> int:
        return self.phases[-1].steps.stop

    def on_device(self, batch: Region) -> Tensors:
        return {name: torch.from_numpy(a).to(self.process.device) for name, a in batch.items()}

    def take_step(self, arrays: Region) -> dict[str, Tensor]:
        """Learn from this step's batch, and return the terms of the loss."""
        phase, batch = self._enter(), self.on_device(arrays)
        seeds = np.random.SeedSequence([self.recipe.seed, self.process.rank, self.step])
        generators = torch.cuda.default_generators or ()
        for generator in (torch.default_generator, *generators):
            generator.manual_seed(int(seeds.generate_state(1)[0]))
        with self.process.autocast():
            out = unroll(self.network, batch)
            terms = self.objective(out, batch, phase.aim)
        finite = self._descend(phase.optimisers, terms.values(), phase.pace(self.step))
        if self.critic:
            with self.process.autocast():
                terms["discriminator"] = self.objective.of_discriminator(out, batch, phase.aim)
            self._descend(self.critic, [terms["discriminator"]], phase.pace(self.step))
        self.scaler.update()
        self._failures = 0 if finite else self._failures + 1
        if self._failures == _PATIENCE:
            raise OfrError(
                f"no finite gradient for {_PATIENCE} steps, up to step {self.step + 1}; "
                "lower the rates, or set run.precision=float32"
            )
        done = self.step - phase.steps.start
        # Early on the average looks back less far, or it would remember the start.
        decay = min(phase.optimisers.settings.average, done / (done + 9))
        with torch.no_grad():
            torch._foreach_lerp_(self._averaged, list(phase.optimisers.parameters), 1 - decay)
        self.step += 1
        return {name: term.detach() for name, term in terms.items()}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            if state.get(name):
                part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        parts = {"network": self.network, "average": self.average, "scaler": self.scaler}
        parts |= {"discriminator": self.objective.discriminator, "critic": self.critic}
        parts |= {f"phase {phase.name}": phase.optimisers for phase in self.phases}
        return {name: part for name, part in parts.items() if part is not None}

    def _enter(self) -> Phase:
        phase = next(phase for phase in self.phases if self.step in phase.steps)
        if phase is not self._phase:
            if self.step == phase.steps.start:  # what earlier phases trained is frozen as saved
                self.network.load_state_dict(self.average.state_dict())
            self.network.requires_grad_(False).train(phase.aim != "correct")
            for parameter in phase.optimisers.parameters:
                parameter.requires_grad_(True)
            self._phase = phase
            self._averaged = [self.average.get_parameter(name) for name in phase.trained]
        return phase

    def _descend(self, optimisers: Optimisers, terms: Iterable[Tensor], pace: float) -> bool:
        """Take a step, unless the gradient is not finite."""
        self.scaler.scale(torch.stack(list(terms)).sum()).backward()
        self.process.average([p.grad for p in optimisers.parameters if p.grad is not None])
        for optimiser in optimisers.rates:
            self.scaler.unscale_(optimiser)
        norm = torch.nn.utils.clip_grad_norm_(
            optimisers.parameters, optimisers.settings.clip or math.inf, foreach=True
        )
        finite = bool(norm.isfinite())
        optimisers.set_pace(pace)
        for optimiser in optimisers.rates:
            if finite:
                self.scaler.step(optimiser)
            optimiser.zero_grad()
        return finite
