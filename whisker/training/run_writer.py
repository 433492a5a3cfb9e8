"""All that a run writes as it goes. Only the first process has a writer."""

import csv
import io
import logging
import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from PIL import Image
from torch import nn

from whisker.figures.rdm import rdm_image
from whisker.files import replacing, write_text
from whisker.progress import say
from whisker.runs.checkpoints import read_checkpoint, write_checkpoint
from whisker.runs.collapse import low_rank
from whisker.runs.run import CURVES, LAST, MODEL, LayerRDMs, Record, read_rdms, write_arrays
from whisker.training.rdms import RECORDED, rdm_scores
from whisker.training.run_length import History
from whisker.training.scoring import Scored
from whisker.training.tracking import Tracker

log = logging.getLogger(__name__)


class RunWriter:
    """Writes an epoch's results before the checkpoint that counts it as done.

    So after a kill the folder is at most ahead of last.ckpt, and repeating the epoch writes the same files again.

    Parameters
    ----------
    rebuild
        What `whisker.load_model` needs besides the weights.
    """

    def __init__(self, folder: Path, record: Record, rebuild: Mapping[str, Any], tracker: Tracker) -> None:
        self._folder, self._record, self._rebuild, self.tracker = folder, record, rebuild, tracker
        self._best = read_checkpoint(folder / MODEL)["score"] if (folder / MODEL).exists() else -math.inf

    def catch_up(self, history: History) -> None:
        """Bring the curves and W&B to where a resumed run starts."""
        batches = [{"step": step, "batch/loss": loss} for step, loss in history.losses]
        # The sort is stable, so an epoch's row follows the batch that ended it.
        for values in sorted([*batches, *history.epochs], key=lambda values: values["step"]):
            self.tracker.log(int(values["step"]), values, self._images(values) if "epoch" in values else None)
        if history.epochs:
            self._write_curves(history)

    def batch(self, step: int, loss: float) -> None:
        self.tracker.log(step, {"step": step, "batch/loss": loss})

    def epoch(self, history: History, rdms: LayerRDMs | None, network: nn.Module) -> None:
        """Complete the history's last row with the RDM metrics, and keep the network if it is the best so far."""
        *earlier, row = history.epochs
        if rdms is not None:
            before = [self._epoch_folder(old) / "rdms.npz" for old in earlier if self._record.chosen_by in old]
            row |= rdm_scores(rdms, read_rdms(before[-1]) if before and before[-1].exists() else None)
            write_arrays(self._epoch_folder(row) / "rdms.npz", asdict(rdms))
            for layer in rdms.layers:
                with replacing(self._image(row, layer)) as file:
                    Image.fromarray(rdm_image(rdms[layer])).save(file, "PNG", compress_level=1)
        score = row.get(self._record.chosen_by)
        if score is not None and score >= self._best:
            self._best = score
            weights = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
            chosen = {"weights": weights, "score": score, "epoch": row["epoch"]}
            write_checkpoint(self._folder / MODEL, {**self._rebuild, **chosen, "run": self._record.id})
        self._write_curves(history)
        self.tracker.log(history.step, row, self._images(row))
        name = self._record.score_name
        shown = [f"{key} {row[key]:.3f}" for key in row if key == "train/loss" or key.endswith(f"/{name}")]
        say(log, f"Epoch {row['epoch']}: {', '.join(shown)}")
        collapse = low_rank(row, self._record.choosing_split)
        if collapse:
            say(log, f"The network may be collapsing: {collapse}.")

    def checkpoint(self, state: Mapping[str, Any]) -> None:
        write_checkpoint(self._folder / LAST, {**state, "run": self._record.id})

    def restore_chosen(self, network: nn.Module) -> int:
        """Give the network the chosen weights, and return their epoch."""
        chosen = read_checkpoint(self._folder / MODEL)
        network.load_state_dict(chosen["weights"])
        return chosen["epoch"]

    def results(self, scored: Mapping[str, Scored]) -> None:
        for kind in ("predictions", "rdms"):
            for earlier in (self._folder / kind).glob("*.npz"):
                earlier.unlink()
        for split, result in scored.items():
            assert result.predictions is not None and result.rdms is not None
            write_arrays(self._folder / "predictions" / f"{split}.npz", result.predictions)
            write_arrays(self._folder / "rdms" / f"{split}.npz", asdict(result.rdms))

    def _epoch_folder(self, row: Mapping[str, float]) -> Path:
        return self._folder / "rdms" / f"epoch{int(row['epoch']):03d}"

    def _image(self, row: Mapping[str, float], layer: str) -> Path:
        return self._epoch_folder(row) / f"{quote(layer, safe='')}.png"

    def _images(self, row: Mapping[str, float]) -> dict[str, Path]:
        paths = {layer: self._image(row, layer) for layer in (*self._record.layers, RECORDED)}
        return {layer: path for layer, path in paths.items() if path.exists()}

    def _write_curves(self, history: History) -> None:
        text = io.StringIO()
        table = csv.DictWriter(text, list(dict.fromkeys(name for row in history.epochs for name in row)))
        table.writeheader()
        table.writerows({name: value for name, value in row.items() if not math.isnan(value)} for row in history.epochs)
        write_text(self._folder / CURVES, text.getvalue())
