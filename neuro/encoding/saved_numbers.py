"""Plain Python numbers that are saved and loaded with a module's weights."""

from typing import Any

import torch
from torch import nn


class WithSavedNumbers(nn.Module):
    """The attributes that ``saved_numbers`` names are in the state dict, as buffers would be.

    They are not buffers themselves, since reading one from a GPU in every step would wait for the GPU.
    """

    saved_numbers: tuple[str, ...] = ()

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        device = next(self.buffers()).device  # GPUs that exchange a state dict cannot send a tensor on the CPU
        for name in self.saved_numbers:
            destination[prefix + name] = torch.tensor(getattr(self, name), device=device)

    def _load_from_state_dict(
        self, state: dict[str, Any], prefix: str, metadata: Any, strict: bool, missing: list[str], *others: Any
    ) -> None:
        for name in self.saved_numbers:
            if prefix + name in state:
                setattr(self, name, state.pop(prefix + name).item())  # torch hands each module a copy of the dict
            else:
                missing.append(prefix + name)
        super()._load_from_state_dict(state, prefix, metadata, strict, missing, *others)
