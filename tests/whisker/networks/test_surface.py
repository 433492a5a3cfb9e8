from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import sim
import whisker
from tests.whisker.analysis.evaluating import evaluate
from tests.whisker.networks.building import assert_near, network
from tests.whisker.planted import rat_layout
from tests.whisker.tiny_runs import tiny_dataset
from whisker.cli import simulate, train
from whisker.errors import InputError
from whisker.networks.sensors import Sensor
from whisker.networks.surface import kernels
from whisker.networks.surface.contacts import Cloud, Contacts
from whisker.networks.surface.keypoints import IMAGE, Keypoints
from whisker.networks.surface.network import SurfaceNetwork
from whisker.runs.run import Run

MECHANICS = sim.measured_mechanics(sim.rat_array())
CENTRE, RADIUS = np.array([58.0, 52, -10]), 38.0
VELOCITIES = np.array([[-4.0, -85, 20], [2, -140, -25], [0, -110, 0]])
SHIFTS = (0, -4, 6)
SHAPES = "objects.classes=[ball,box]", "objects.per_class=8", "protocol=upright"


@pytest.fixture(scope="module")
def balls():
    """A ball passes at each velocity. Its second and third sweeps are moved sideways, as the protocol may move them."""
    ball, engine = trimesh.creation.icosphere(4, RADIUS), sim.RodEngine()
    body = engine.prepare(sim.Mesh(ball.vertices, ball.faces))
    starts = CENTRE + np.column_stack([SHIFTS, np.zeros(3), rat_layout().heights])
    motions = [[sim.Motion.linear(velocity, 1.0, start) for start in starts] for velocity in VELOCITIES]
    return torch.from_numpy(np.array([[engine.run(body, MECHANICS, m, 110).signals for m in each] for each in motions]))


@pytest.fixture(scope="module")
def cloud(balls):
    contacts = Contacts(rat_layout())
    contacts.fit(MECHANICS, 0.25, [balls])
    return contacts(balls)


@pytest.fixture
def fitted(balls):
    model = network("best", width=16)
    model.fit_body(MECHANICS, 0.25, [balls])
    for weight in model.blocks.parameters():  # which start as the identity
        torch.nn.init.normal_(weight, std=0.3)
    return model


@given(st.integers(1, 130), st.floats(0.05, 0.95), st.floats(-3, 3))
def test_a_stiff_straight_whisker_is_touched_where_the_lever_says(count, share, angle):
    base, point = np.array([1.0, 2, 3]), np.array([20 * share, 0, 0])
    force = np.array([0.3, np.cos(angle), np.sin(angle)])
    loads = np.tile(np.r_[force, np.cross(point, force)].astype(np.float32), (count, 1))
    links, found = np.tile([2.0, 0, 0], (10, 1)), np.zeros((count, kernels.FOUND), np.float32)
    kernels.bend(loads, base, links, np.zeros(10, np.float32), np.zeros(kernels.SCRATCH), found)
    np.testing.assert_allclose(found, np.tile([*base + point, 1, 0, 0, 20 * share, share, 0], (count, 1)), atol=1e-4)


def test_a_far_bent_whisker_is_touched_where_the_elastica_says():
    """A cantilever under a tip load with FL²/EI = 2 ends at 0.8394 L and 0.4935 L (Mattiasson 1981)."""
    count, tip = 400, np.array([0.83936, 0.49346, 0])
    links, compliance = np.tile([1 / count, 0, 0], (count + 100, 1)), np.full(count + 100, 1 / count, np.float32)
    compliance[0] /= 2
    loads, found = (
        np.array([[0, 2, 0, *np.cross(tip, [0, 2, 0])]], np.float32),
        np.zeros((1, kernels.FOUND), np.float32),
    )
    kernels.bend(loads, np.zeros(3), links, compliance, np.zeros(kernels.SCRATCH), found)
    np.testing.assert_allclose(found[0, [0, 1, 2, kernels.ARC]], [*tip, 1], atol=1e-3)


def test_the_velocity_is_felt(cloud):
    errors = np.linalg.norm(cloud.velocities - VELOCITIES, axis=1) / np.linalg.norm(VELOCITIES, axis=1)
    assert errors.max() < 0.08


@pytest.mark.parametrize("example", range(3))
def test_three_shifted_sweeps_rebuild_the_ball_and_its_normals(cloud, example):
    rows = slice(*cloud.starts[example : example + 2])
    points = cloud.points[rows].astype(float)
    *centre, _ = np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], (points**2).sum(axis=1))[0]
    radii = np.linalg.norm(points - centre, axis=1)
    assert np.median(radii) == pytest.approx(RADIUS, rel=0.1) and np.median(abs(radii - np.median(radii))) < 0.6
    assert np.linalg.norm(centre - CENTRE) < 6
    tilts = np.degrees(np.arccos(np.vecdot(cloud.normals[rows], (points - centre) / radii[:, None]).clip(max=1)))
    assert np.median(tilts) < 6  # the force itself is tilted by the friction angle, 14°


def test_each_chosen_point_is_the_furthest_from_those_before(cloud):
    for example, rows in enumerate(cloud.spread_out(12, np.array([0, 0.5, 0.999]))):
        apart = cdist(cloud.points[slice(*cloud.starts[example : example + 2])], cloud.points[rows])
        furthest = [apart[:, :k].min(axis=1).argmax() for k in range(1, 12)]
        assert (rows[1:] - cloud.starts[example]).tolist() == furthest


@given(st.integers(0, 1000), st.booleans())
def test_spin_images_count_every_point_and_ignore_the_pose(cloud, seed, mirror):
    turn = (Rotation.random(random_state=seed).as_matrix() * (-1 if mirror else 1)).astype(np.float32)
    moved = replace(cloud, points=cloud.points @ turn + 7, normals=cloud.normals @ turn)
    tokens = [Keypoints(8, 16, 0.1)(each, torch.zeros(3), training=False) for each in (cloud, moved)]
    counts = [(each.features[..., -np.prod(IMAGE) :] + 0.4).square() / 4 for each in tokens]
    np.testing.assert_allclose(counts[0].sum(-1), 16, rtol=1e-4)
    assert_near(*counts, 1e-3)
    assert_near(tokens[0].relations, tokens[1].relations, 1e-3)


def test_a_distorted_plane_keeps_normals_at_right_angles_to_it():
    points = (np.random.default_rng(0).normal(0, 20, (50, 2)) @ [[1, 0, 1], [0, 1, 0]]).astype(np.float32)
    normals = np.tile(np.float32([0.5**0.5, 0, -(0.5**0.5)]), (50, 1))
    plane = Cloud(points, normals, points, normals, np.ones(50, np.float32), np.array([0, 50]), np.zeros((1, 3)))
    torch.manual_seed(0)
    images = Keypoints(4, 50, 0.16)(plane, torch.zeros(1), training=True).features[..., -np.prod(IMAGE) :]
    counts = ((images + 0.4).square() * 50 / 64).unflatten(-1, IMAGE)
    np.testing.assert_allclose(counts[..., 0, :, IMAGE[2] // 2].sum(-1), 50, rtol=1e-4)


def test_an_examples_logits_depend_on_it_alone_even_if_nothing_was_touched(fitted, balls):
    signals = torch.cat([balls[:2], torch.zeros_like(balls[:1]), balls[2:]])
    fitted(signals)  # moves the batch norms off their first values
    together = fitted.eval()(signals)
    assert_near(torch.cat([fitted(example[None]) for example in signals]), together)
    assert {name: tuple(x.shape[1:]) for name, x in fitted.activations(signals).items()} == fitted.layer_shapes


def test_every_weight_gets_a_gradient(fitted, balls):
    fitted(balls).square().sum().backward()
    assert all(weight.grad.any() and weight.grad.isfinite().all() for weight in fitted.parameters())


@pytest.mark.parametrize(
    "layout", [rat_layout(whisking=True), rat_layout(frame="follicle"), rat_layout().grouped()], ids=range(3)
)
def test_signals_that_imply_no_single_surface_are_refused(layout):
    with pytest.raises(InputError, match="needs still whiskers"):
        network("best", layout)


def test_other_mistakes_are_refused(fitted, balls, tmp_path):
    with pytest.raises(InputError, match="heights_mm"):
        fitted.check_layout(rat_layout(heights=(0.0, -10.0, 10.0)))
    with pytest.raises(InputError, match="raise batch_size"):
        fitted(balls[:1])
    with pytest.raises(InputError, match="equilibrium"):
        fitted.fit_body(sim.paper_mechanics(sim.rat_array()), 0.25, [balls])
    with pytest.raises(SystemExit, match=r"has no option model\.init"):
        options = "model=best", "experiment=paper", "batch_size=4", f"dataset.path={tiny_dataset(tmp_path / 'few')}"
        train.COMMAND.main([*options, f"out={tmp_path}/paper"])
    with pytest.raises(InputError, match="fit_body"):
        network("best")(balls)
    with pytest.raises(SystemExit, match="does not record"):
        train.COMMAND.main(
            ["model=best", "batch_size=4", f"dataset.path={tiny_dataset(tmp_path / 'data')}", f"out={tmp_path}/r"]
        )


def test_it_learns_simulated_shapes_and_is_loaded_and_evaluated(tmp_path):
    data, out = tmp_path / "data", tmp_path / "run"
    simulate.COMMAND.main([*SHAPES, "groups.train=3", "groups.dev=1", "groups.test=1", "workers=1", f"out={data}"])
    options = "model=best", "batch_size=16", "model.width=32", "trainer.max_epochs=6", "logger=none"
    train.COMMAND.main([*options, f"dataset.path={data}", f"out={out}"])
    run, sweeps = Run.open(out), whisker.open_sweeps(data, "test")
    assert run.metrics["test/top1"] > 0.8
    signals = torch.from_numpy(np.stack([example.signals for example in sweeps]))
    model, untrained = (whisker.load_model(out, trained=trained) for trained in (True, False))
    assert_near(model(signals).detach(), torch.from_numpy(run.predictions("test")["logits"]))
    np.testing.assert_array_equal(untrained.contacts(signals).points, model.contacts(signals).points)
    report = evaluate(tmp_path / "report", [out], "analysis=representations", "analysis.representations.drawn=0")
    assert [row["layer"] for row in report.table("mds")] == list(model.layer_names)


class Halving(Sensor):
    gives_loads = True

    def forward(self, loads, angles_deg):
        return loads.flatten(-3) / 2


@torch.no_grad()
def test_contacts_are_fitted_to_and_found_in_what_the_sensor_gives(balls):
    models = []
    for sensor, signals in (None, balls), (Halving, 2 * balls):
        torch.manual_seed(0)
        models.append(SurfaceNetwork(rat_layout(), ["a", "b"], width=16, sensor=sensor).eval())
        models[-1].fit_body(MECHANICS, 0.25, [signals])
    ideal, halving = models
    assert torch.equal(halving(2 * balls), ideal(balls)) and not torch.equal(halving(balls), ideal(balls))
