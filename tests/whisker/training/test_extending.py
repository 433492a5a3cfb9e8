import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import sim
import whisker
from neuro.recordings.spikes import ResponseWindow
from tests.whisker.processes import ROOT
from tests.whisker.tiny_runs import tiny_run
from whisker.analysis.probe import Probe
from whisker.analysis.stimuli import object_stimuli
from whisker.cli import evaluate, simulate
from whisker.cli.train import COMMAND
from whisker.runs.checkpoints import read_checkpoint
from whisker.runs.run import Run
from whisker.shards.batches import Expander, SweepBatches


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """The working folder holds a copy of examples/lab."""
    shutil.copytree(ROOT / "examples/lab", tmp_path / "lab")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", "")


@pytest.mark.usefixtures("lab")
def test_the_manuals_wiring_trains_and_loads_without_its_folder(data):
    run = tiny_run("run", data, "--config-dir=lab", "model=rnn_local", "model.frame_samples=3", "trainer.max_steps=1")
    assert (run.record.model, run.record.family, run.record.published) == ("rnn_local", "recurrent", {})
    assert whisker.load_model("run").wiring.sources[4] == (3, 6)


@pytest.mark.usefixtures("lab")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("_target_: lab_network.WhiskerMLP", "must start with the line"),
        ("# @package _global_\nnetwork: {name: mine}\nmodel: {_target_: torch.nn.Identity}", "no method `observe`"),
    ],
)
def test_a_first_attempt_at_a_network_is_told_what_it_lacks(data, text, message):
    Path("lab/model/mine.yaml").write_text(text)
    with pytest.raises(SystemExit, match=message):
        COMMAND.main(["--config-dir=lab", "model=mine", f"dataset.path={data}", "batch_size=8"])


@pytest.mark.usefixtures("lab")
def test_the_manuals_network_loss_and_dataset_train_load_and_resume(data):
    first = ["--config-dir", "lab", "model=whisker_mlp", "loss=focal", "dataset=trimmed", "dataset.trimmed=[A0,A1]"]
    again = ["--config-dir", "lab", "resume=run", "trust=[lab_network,lab_loss,lab_data]"]
    COMMAND.main([*first, f"dataset.path={data}", "out=run", "batch_size=8", "trainer.max_epochs=1", "logger=none"])
    with pytest.raises(SystemExit, match=r"trust=\[lab_"):
        COMMAND.main(again[:-1])
    COMMAND.main([*again, "trainer.max_epochs=5"])

    run = Run.open("run")
    assert run.record.layers == ["each", "mixed", "logits"] and run.metrics["test/top1"] > 3 / 7
    with pytest.raises(whisker.InputError, match="trust='lab_network'"):
        whisker.load_model("run")
    signals = torch.tensor(np.array([example.signals for example in whisker.open_sweeps(data, "test")]))
    signals[:, :, :, :2] = 0
    logits = whisker.load_model("run", trust="lab_network")(signals).detach()
    np.testing.assert_allclose(run.predictions("test")["logits"], logits, atol=1e-4)
    right = logits.softmax(1).numpy()[np.arange(len(logits)), run.predictions("test")["label"]]
    assert run.metrics["test/loss"] == pytest.approx(np.mean(-((1 - right) ** 2) * np.log(right)), rel=1e-3)


def stored_signals(dataset, split):
    return torch.tensor(np.array([example.signals for example in whisker.open_sweeps(dataset, split)]))


def interrupted_run(dataset, trust, *options):
    """A run that was resumed within its first epoch, and has ended exactly as one that was left alone."""
    options = ["--config-dir=lab", "schedule=constant", "trainer.limit_train_batches=2", *options]
    alone = tiny_run("alone", dataset, *options, "trainer.max_steps=2")
    tiny_run("run", dataset, *options, "trainer.max_steps=1")
    again = ["--config-dir=lab", "resume=run", "trainer.max_steps=2"]
    with pytest.raises(SystemExit, match=r"trust=\[lab_"):
        COMMAND.main(again)
    COMMAND.main([*again, f"trust=[{trust}]"])
    ours, theirs = (read_checkpoint(Path(folder, "last.ckpt"))["weights"] for folder in ("run", "alone"))
    assert all(torch.equal(ours[name], theirs[name]) for name in theirs)
    assert Run.open("run").curves["val/loss"][-1] == alone.curves["val/loss"][-1]
    return Run.open("run")


def report(trust, *options):
    """The names of the report's figures, and its page."""
    evaluate.COMMAND.main(["--config-dir=lab", "runs=run", f"trust=[{trust}]", "logger=none", "out=report", *options])
    return {path.stem for path in Path("report/figures").glob("*.png")}, Path("report/report.html").read_text()


@pytest.fixture
def quick_figures(monkeypatch):
    """Drawing is most of a report's time, and these tests only ask which figures there are."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda self, path, **_: Path(path).write_bytes(b""))


@pytest.mark.usefixtures("lab", "quick_figures")
def test_the_manuals_sensor_and_cell_train_resume_load_and_are_evaluated(data):
    trust = ["lab_sensor", "lab_cell"]
    options = ["model=rnn_adapting", "sensor=threshold", "model.sensor.least_mN=0.1"]
    run = interrupted_run(data, ",".join(trust), *options)
    for trusted, other in trust, trust[::-1]:
        with pytest.raises(whisker.InputError, match=f"trust='{other}'"):
            whisker.load_model("run", trust=trusted)
    model, signals = whisker.load_model("run", trust=trust), stored_signals(data, "test")
    np.testing.assert_allclose(run.predictions("test")["logits"], model(signals).detach(), atol=1e-5)
    assert (model.cells["node8"].strength != 0.5).any()

    force = signals[..., :1, :1, :].norm(dim=-1, keepdim=True)
    assert ((force > 0) & (force < 0.1)).any()
    assert torch.equal(model(signals), model(signals * (force >= 0.1)))
    assert not torch.equal(model(signals), model(signals * (force >= 0.2)))
    assert {"learning_curves", "accuracy", "object_rdms_rnn_adapting"} <= report(",".join(trust))[0]


@pytest.mark.usefixtures("lab", "quick_figures")
def test_stored_angles_reach_the_manuals_sensor_and_a_bout_brings_its_own():
    whiskers = ["B1", "B2", "B3", "C1", "C2", "C3"]
    few = "objects.classes=[ball,box,mug] objects.per_class=1 objects.hold_out=false groups={train:2,val:1}"
    whisking = f"protocol=whisk protocol.heights_mm=[0] array.whiskers=[{','.join(whiskers)}]"
    simulate.COMMAND.main([*few.split(), *whisking.split(), "workers=1", "out=whisked"])
    run = interrupted_run("whisked", "lab_angles", "model=spatiotemporal_2c1f", "sensor=moment_and_angle")

    angles = {
        split: np.array([example.angles_deg for example in whisker.open_sweeps("whisked", split)])
        for split in ("train", "val")
    }
    for trained in False, True:
        model = whisker.load_model("run", trust="lab_angles", trained=trained)
        np.testing.assert_allclose(model.sensor.mean_deg, angles["train"][..., 0].mean(axis=(0, 1, 2)), rtol=1e-4)
    signals = stored_signals("whisked", "val")
    np.testing.assert_allclose(run.predictions("val")["logits"], model(signals, angles["val"]).detach(), atol=1e-5)
    assert not torch.allclose(model(signals, angles["val"] + 5), model(signals, angles["val"]), atol=1e-3)
    with pytest.raises(whisker.InputError, match="needs the whiskers' angles"):
        model(signals)
    bout = sim.whisk(array=sim.rat_array(whiskers=whiskers))
    assert torch.equal(model(bout), model(bout.signals[None, None], bout.angles_deg[None, None])[0])

    for grouped in False, True:
        sweeps = whisker.open_sweeps("whisked", "train", grouped=grouped)
        assert "angles_deg" not in next(iter(SweepBatches(sweeps, 3)))
        for packed in False, True:
            batch = Expander()(next(iter(SweepBatches(sweeps, 3, angles=True, packed=packed, shuffle=True))))
            expected = [sweeps[number].angles_deg for number in batch["index"].tolist()]
            np.testing.assert_array_equal(batch["angles_deg"], expected)

    figures, page = report("lab_angles")
    assert {"learning_curves", "accuracy"} <= figures and "takes the whiskers" not in page

    # Stimuli are shown with their angles, which stand still outside a window.
    manifest, layer = whisker.open_sweeps("whisked").manifest, model.trunk_layers[-1]
    probe = Probe(run, manifest, ["lab_angles"], window=ResponseWindow(0.0, 0.5))
    _, batch = next(probe.shown(object_stimuli(manifest, [0])).batches(1))
    first = next(each for each in whisker.open_sweeps("whisked", "val") if each.object == 0)
    middle = round(0.5 * manifest.layout.rate)
    first.signals[:, middle:], first.angles_deg[:, middle:] = 0, first.angles_deg[:, middle - 1 : middle]
    expected = model.activations(first.signals[None], [layer], angles_deg=first.angles_deg[None])[layer]
    np.testing.assert_allclose(probe(batch)[layer], expected.detach(), atol=1e-5)


@pytest.mark.usefixtures("lab", "quick_figures")
def test_the_manuals_loss_of_two_views_is_what_is_trained_and_scored(data):
    run = interrupted_run(data, "lab_views", "model=spatiotemporal_2c0f", "loss=consistent")
    model, signals = whisker.load_model("run"), stored_signals(data, "test")
    with torch.no_grad():
        first, second = model(signals).softmax(1).numpy(), model(3 * signals).softmax(1).numpy()
    surprise = -np.log(first[np.arange(len(first)), run.predictions("test")["label"]]).mean()
    change = np.square(first - second).sum(axis=1).mean()
    assert change > 1e-3 and run.metrics["test/loss"] == pytest.approx(surprise + change, abs=1e-5)

    options = "model=spatiotemporal_2c0f schedule=constant trainer.limit_train_batches=2 trainer.max_steps=2"
    one_view = tiny_run("plain", data, *options.split())
    assert run.curves["train/loss"][-1] > one_view.curves["train/loss"][-1] + 1e-3
    assert "accuracy" in report("lab_views", "analysis=performance")[0]


RANDOM_VIEWS = """
import torch
from whisker.training.losses import Loss

class Agreement(Loss):
    kind = "classes"

    def step(self, network, data, batch):
        signals = data.inputs(batch)
        first, second = (network(signals * torch.rand_like(signals)) for _ in range(2))
        return first, (first - second).square().mean()
"""


@pytest.mark.usefixtures("lab", "quick_figures")
def test_a_loss_of_random_views_scores_alike_each_time_and_gets_a_report_without_accuracy(data):
    Path("lab/lab_random.py").write_text(RANDOM_VIEWS)
    Path("lab/loss/agreement.yaml").write_text("_target_: lab_random.Agreement")
    run = interrupted_run(data, "lab_random", "loss=agreement")
    assert run.metrics["dev/negative_loss"] == -run.metrics["dev/loss"] < 0
    kept = Run.open("alone")
    assert kept.metrics["dev/loss"] == pytest.approx(kept.curves["dev/loss"][-1], rel=1e-6)
    figures, page = report("lab_random", "max_objects=0")
    assert "learning_curves" in figures and "accuracy" not in figures and "gave none" in page
    with pytest.raises(SystemExit, match="Accuracy needs logits"):
        evaluate.COMMAND.main(["runs=run", "analysis=performance", "logger=none", "out=refused"])


@pytest.mark.usefixtures("lab", "quick_figures")
@pytest.mark.parametrize("name", ["temporal_spatial_few", "whisker_mlp"])
def test_the_manuals_regression_has_one_output_and_a_report(data, name):
    narrow = [] if name == "whisker_mlp" else ["model.small.conv_divisor=32"]
    options = [f"model={name}", *narrow, "experiment=sizes", f"dataset.path={data}", "trainer.max_steps=2"]
    COMMAND.main(["--config-dir=lab", *options, "batch_size=8", "logger=none", "out=run"])
    run, model = Run.open("run"), whisker.load_model("run", trust="lab_network")
    assert (run.record.kind, model.layer_shapes["output"], model.classes) == ("values", (1,), ())
    output = model(stored_signals(data, "test")).detach().numpy()
    sizes = [example.latents["scale"] / 100 for example in whisker.open_sweeps(data, "test")]
    assert run.metrics["test/loss"] == pytest.approx(np.square(output[:, 0] - np.log(sizes)).mean(), rel=1e-4)
    figures, page = report("lab_network")
    assert "learning_curves" in figures and f"The negative_loss of {name}" in page


OWN_FORMAT = """
import torch
from whisker.networks.targets import Target, split_output
from whisker.training.data import Data
from whisker.training.losses import Loss

class Points(Data):
    kind = "places"
    counts = {"train": 64, "val": 16}
    identity = {"fingerprint": "points", "location": "memory"}
    network_arguments = {"width": 4}

    def __init__(self):
        self.targets = torch.randn(80, 4, generator=torch.Generator().manual_seed(0))
        self.declare_targets(Target("place", "values", (2,)))

    def batches(self, split, size, share):
        points = self.targets[:64] if split == "train" else self.targets[64:]
        numbers = torch.arange(len(points)).split(size)
        return [{"index": index, "x": points[index], "place": points[index, :2]} for index in numbers]

    def shuffled(self, size, share, seed, epoch, skip):
        return self.batches("train", size, share)[skip:]

    def inputs(self, batch):
        return batch["x"]

class Line(torch.nn.Linear):
    def __init__(self, width, targets):
        super().__init__(width, sum(target.outputs for target in targets))

    def observe(self, x):
        return self(x), {"line": self(x)}

class Distance(Loss):
    kind = "places"

    def prepare(self, data):
        self.targets = data.declared_targets()

    def forward(self, output, batch):
        return (split_output(output, self.targets)["place"] - batch["place"]).square().mean()
"""


@pytest.mark.usefixtures("lab")
def test_data_of_a_new_kind_without_rdms_are_learned_and_reported():
    Path("lab/lab_points.py").write_text(OWN_FORMAT)
    Path("lab/dataset/points.yaml").write_text("_target_: lab_points.Points")
    Path("lab/loss/distance.yaml").write_text("_target_: lab_points.Distance")
    Path("lab/model/line.yaml").write_text(
        "# @package _global_\nnetwork: {name: line}\nmodel: {_target_: lab_points.Line}"
    )
    options = "model=line dataset=points loss=distance batch_size=8 optimizer.lr=0.1 trainer.max_epochs=8"
    COMMAND.main(["--config-dir=lab", *options.split(), "trainer.precision=32-true", "logger=none", "out=run"])
    run = Run.open("run")
    assert run.metrics["val/loss"] < 0.01 and run.predictions("val")["output"].shape == (16, 2)
    figures, page = report("lab_points")
    assert figures == {"learning_curves"} and "The negative_loss of line" in page
    assert f"run,val,loss,{run.metrics['val/loss']}" in Path("report/tables/scores.csv").read_text(encoding="utf-8")


OWN_NETWORK = """
import torch

class Mean(torch.nn.Linear):
    def __init__(self, layout, classes):
        super().__init__(len(layout.whiskers) * layout.channels, len(classes))

    def forward(self, signals):
        return self.observe(signals)[0]

    def observe(self, signals):
        mean = signals.mean(dim=(1, 2)).flatten(1)
        logits = super().forward(mean)
        return logits, {"mean": mean, "logits": logits}
"""


@pytest.mark.usefixtures("lab", "quick_figures")
def test_a_plain_module_gets_the_whole_report(data):
    Path("lab/lab_mean.py").write_text(OWN_NETWORK)
    Path("lab/model/mean.yaml").write_text(
        "# @package _global_\nnetwork: {name: mean}\nmodel: {_target_: lab_mean.Mean}"
    )
    options = ["model=mean", f"dataset.path={data}", "batch_size=8", "trainer.max_steps=1"]
    COMMAND.main(["--config-dir=lab", *options, "logger=none", "out=run"])
    assert {"learning_curves", "accuracy", "object_rdms_mean"} <= report("lab_mean")[0]
