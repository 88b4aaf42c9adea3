"""A recipe's loss: its terms, by name and already weighted."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofr_sdk.engine.manifest import Traits
from ofr_sdk.engine.recurrence import Tensors
from ofr_sdk.errors import SettingError
from ofr_sdk.training.loop.unroll import Unrolled
from ofr_sdk.training.losses import pixel
from ofr_sdk.training.losses.adversarial import Discriminator, discriminator_loss, generator_loss
from ofr_sdk.training.losses.mask import mask_loss
from ofr_sdk.training.losses.perceptual import Perceptual
from ofr_sdk.training.losses.ratr import ratr
from ofr_sdk.training.recipes.recipe import Loss

Aim = Literal["restore", "correct", "guided", "judge"]
"""Train the restorer; ANCHOR (equation 13); the restorer under Guide (equation 14); the judge."""


class Objective(nn.Module):
    def __init__(self, loss: Loss, traits: Traits, vgg_weights: Path | None = None) -> None:
        super().__init__()
        if loss.masks and not traits.masks:
            raise SettingError(
                "loss.masks needs a compact model; the paper size has only loss.gate"
            )
        if loss.adversarial and not loss.discriminator:
            raise SettingError("loss.discriminator needs the width of at least one layer")
        self.loss, self.traits = loss, traits
        self.perceptual = Perceptual.from_timm(loss.vgg, vgg_weights) if loss.perceptual else None
        self.discriminator = (
            Discriminator(traits.channels, loss.discriminator) if loss.adversarial else None
        )

    def forward(self, out: Unrolled, batch: Tensors, aim: Aim) -> dict[str, Tensor]:
        loss, picture, target = self.loss, self._judged(out, aim), batch["target"]
        masks = batch["true_masks"].float()
        damage = 1 - (1 - masks[:, :, :1]) * (1 - masks[:, :, 1:])
        distance = {"l1": pixel.l1, "rms": pixel.rms, "log": pixel.log}[loss.pixel]
        terms = {
            "pixel": distance(
                (picture.float() - target).transpose(0, 1),
                (1 + loss.damage_weight * damage).transpose(0, 1),
                out.result["trust"].transpose(0, 1) if aim == "guided" else None,
            )
        }
        if loss.harm:
            errors = picture.float() - target, batch["frame"] - target, damage
            terms["harm"] = loss.harm * pixel.harm(*(clips.flatten(0, 1) for clips in errors))
        if loss.left:
            error = (picture.float() - target).flatten(0, 1)
            terms["left"] = loss.left * pixel.left(error, damage.flatten(0, 1))
        if self.perceptual:
            shown = (self._signed(clips).flatten(0, 1) for clips in (picture, target))
            terms["perceptual"] = loss.perceptual * self.perceptual(*shown)
        if self.discriminator:
            self.discriminator.requires_grad_(False)
            verdict = self.discriminator(self._signed(picture))
            terms["adversarial"] = loss.adversarial * generator_loss(verdict, loss.adversarial_form)
        if aim == "correct":  # the other terms reach only the frozen restorer
            return terms
        if loss.masks:
            logits = out.result["mask_logits"].float()
            terms["masks"] = loss.masks * F.binary_cross_entropy_with_logits(
                logits, masks, pos_weight=logits.new_full((), loss.masks_positive)
            )
        if loss.gate:
            if not out.forward:
                raise SettingError("loss.gate needs a recurrent network; set it to 0")
            terms["gate"] = loss.gate * self._gate(out, damage)
        if loss.ratr:
            if "descriptors" not in out.forward:
                raise SettingError("loss.ratr needs MGFE, which this network has not; set it to 0")
            # Where the head has an MGFE of its own, that is the one which describes the frame.
            passes = (out.forward["descriptors"] + out.backward["descriptors"]) / 2
            descriptors = out.result.get("descriptors", passes)
            intra, inter = ratr(
                descriptors.transpose(0, 1),
                loss.ratr_temperature,
                ends=loss.ratr_ends,
                centred=loss.ratr_centred,
            )
            terms["ratr"] = loss.ratr * (intra + loss.ratr_inter * inter)
        return terms

    def of_discriminator(self, out: Unrolled, batch: Tensors, aim: Aim) -> Tensor:
        assert self.discriminator
        self.discriminator.requires_grad_(True)
        real = self.discriminator(self._signed(batch["target"]))
        restored = self.discriminator(self._signed(self._judged(out, aim).detach()))
        return discriminator_loss(real, restored, self.loss.adversarial_form)

    def _gate(self, out: Unrolled, damage: Tensor) -> Tensor:
        """The mean over both passes."""
        forward, backward = out.forward["gate_logits"], out.backward["gate_logits"]
        cell = damage.shape[-1] // forward.shape[-1]
        truth = F.avg_pool2d(damage.flatten(0, 1), cell).view(forward.shape)
        if self.loss.gate_form == "dart":  # which leaves out the first step of each pass
            return (mask_loss(forward[1:], truth[1:]) + mask_loss(backward[:-1], truth[:-1])) / 2
        both = torch.cat([forward, backward]).float()
        return F.binary_cross_entropy_with_logits(both, torch.cat([truth, truth]))

    @staticmethod
    def _judged(out: Unrolled, aim: Aim) -> Tensor:
        return out.result["proposal" if aim == "guided" else "picture"]

    def _signed(self, clips: Tensor) -> Tensor:
        """(clips, T, C, H, W) in [-1, 1]."""
        black, white = self.traits.value_range
        return (clips.transpose(0, 1) - black) * (2 / (white - black)) - 1
