"""Keeping out of a CUDA graph all the work that no frame changes."""

from __future__ import annotations

from itertools import chain
from typing import Any

from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


class ConstantFolding(TorchDispatchMode):
    """Within it, an operator that reads only weights, or no tensor at all, runs just once.

    That covers autocast's copies of the weights, rearranged kernels, grids and masks. Keep it for
    as long as a graph that reads its results.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self._constant = set(map(_storage, chain(network.parameters(), network.buffers())))
        self._results: dict[str, Any] = {}

    def __torch_dispatch__(
        self, operator: Any, types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        named = named or {}
        if operator._schema.is_mutable:
            if _storage(named.get("out", arguments[0])) in self._constant:
                raise NotImplementedError(f"{operator} writes to a constant in place")
        elif not (operator.is_view or "empty" in operator.name()) and self._constant.issuperset(
            _storages((arguments, named))
        ):
            call = repr((operator, tree_map_only(Tensor, _identity, (arguments, named))))
            if call not in self._results:
                self._results[call] = operator(*arguments, **named)
                self._constant.update(_storages(self._results[call]))
            return self._results[call]
        return operator(*arguments, **named)


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _storages(tree: Any) -> list[int]:
    return [_storage(leaf) for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _identity(tensor: Tensor) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
