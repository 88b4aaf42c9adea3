"""One optimiser step after another, for every model, size and phase."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ofr_sdk.engine.recurrence import Tensors
from ofr_sdk.errors import OfrError
from ofr_sdk.training.loop.phases import Optimisers, Phase, plan
from ofr_sdk.training.loop.processes import Process
from ofr_sdk.training.loop.replay import Replayed
from ofr_sdk.training.loop.unroll import unroll
from ofr_sdk.training.losses.objective import Objective
from ofr_sdk.training.losses.verdict import verdict_loss
from ofr_sdk.training.networks.anchor.judge import Judge
from ofr_sdk.training.networks.base import Network
from ofr_sdk.training.recipes.recipe import Recipe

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
        self._replayed: dict[tuple[str, torch.Size], Replayed] = {}
        # Numbers that change from step to step are tensors, which a replayed step reads afresh.
        self._pace, self._newest_share, self._failures = torch.zeros(3, device=process.device)

    @property
    def steps(self) -> int:
        return self.phases[-1].steps.stop

    def take_step(self, batch: Tensors) -> Tensors:
        """Learn from this step's batch, and return the terms of the loss."""
        phase = self._enter()
        seeds = np.random.SeedSequence([self.recipe.seed, self.process.rank, self.step])
        generators = torch.cuda.default_generators or ()
        for generator in (torch.default_generator, *generators):
            generator.manual_seed(int(seeds.generate_state(1)[0]))
        done = self.step - phase.steps.start
        self._pace.fill_(phase.pace(self.step))
        # Early on the average looks back less far, or it would remember the start.
        self._newest_share.fill_(1 - min(phase.optimisers.settings.average, done / (done + 9)))
        terms = self._learner(phase, next(iter(batch.values())).shape)(batch)
        self.step += 1
        if self.step % _PATIENCE == 0 and self._failures >= _PATIENCE:
            raise OfrError(
                f"no finite gradient for {_PATIENCE} steps, up to step {self.step}; "
                "lower the rates, or set run.precision=float32"
            )
        return terms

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
            self.network.requires_grad_(False).train(phase.aim in ("restore", "guided"))
            for parameter in phase.optimisers.parameters:
                parameter.requires_grad_(True)
            self._phase = phase
            self._averaged = [self.average.get_parameter(name) for name in phase.trained]
        return phase

    def _learner(self, phase: Phase, shape: torch.Size) -> Callable[[Tensors], Tensors]:
        process, learn = self.process, partial(self._learn, phase)
        plain = process.count == 1 and not (self.scaler.is_enabled() or self.objective.perceptual)
        if not (plain and process.device.type == "cuda" and self.network.size == "compact"):
            return learn
        if (phase.name, shape) not in self._replayed:
            self._replayed = {(phase.name, shape): Replayed(learn)}
        return self._replayed[phase.name, shape]

    def _learn(self, phase: Phase, batch: Tensors) -> Tensors:
        """All that a step does on the device, which it never waits for."""
        with self.process.autocast():
            if phase.aim == "judge":
                terms = {"verdict": self._verdict(batch)}
            else:
                out = unroll(self.network, batch)
                terms = self.objective(out, batch, phase.aim)
        finite = self._descend(phase.optimisers, terms.values())
        if self.critic:
            with self.process.autocast():
                terms["discriminator"] = self.objective.of_discriminator(out, batch, phase.aim)
            self._descend(self.critic, [terms["discriminator"]])
        self.scaler.update()
        self._failures.add_(1).mul_(~finite)
        with torch.no_grad():
            for average, parameter in zip(self._averaged, phase.optimisers.parameters, strict=True):
                average.lerp_(parameter, self._newest_share)
        return {name: term.detach() for name, term in terms.items()}

    def _verdict(self, batch: Tensors) -> Tensor:
        judge = self.network.judge
        assert isinstance(judge, Judge)
        odds = judge.weigh(*(batch[name] for name in judge.item_shapes))
        return verdict_loss(odds.float(), batch["erased"], batch["mended"])

    def _descend(self, optimisers: Optimisers, terms: Iterable[Tensor]) -> Tensor:
        """Take a step, and say whether the gradient was finite. If not, the step has no length."""
        self.scaler.scale(torch.stack(list(terms)).sum()).backward()
        gradients = [p.grad for p in optimisers.parameters if p.grad is not None]
        self.process.average(gradients)
        for optimiser in optimisers.rates:
            self.scaler.unscale_(optimiser)
        finite = torch.nn.utils.clip_grad_norm_(
            optimisers.parameters, optimisers.settings.clip or math.inf, foreach=True
        ).isfinite()
        for gradient in gradients:
            gradient.nan_to_num_(0, 0, 0)
        optimisers.set_pace(self._pace * finite)
        for optimiser in optimisers.rates:
            optimiser.step()
            optimiser.zero_grad()
        return finite
