"""Textures as data: their kinds, their files, their names, and how they lie on a mesh."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import sim
from sim.objects import texture_patches
from sim.objects.relief import ball_tables, mesh_relief
from sim.objects.texture_names import TextureName

SCAN = np.random.default_rng(0).uniform(0, 40, (6, 5)).round(2)


def lines(separator, mark="."):
    return [separator.join(f"{value:g}".replace(".", mark) for value in row) for row in SCAN]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(lines(",")),
        "\r\n".join(lines(";", ",")),
        "\ufeff# Width: 25 µm\n" + "\n".join(lines("\t")) + "\n\n",
        "Scan 3 of the drum,,,,\n,,,,\n" + ",\n".join(lines(",")),
        "\n\n".join(f"  {line}" for line in lines("   ")),
    ],
)
def test_a_grid_as_people_save_it_gives_the_arrays_texture(tmp_path, text):
    (tmp_path / "scan.txt").write_bytes(text.encode())
    expected = sim.height_map(SCAN / 1000, 0.005).heights
    np.testing.assert_allclose(sim.height_map(tmp_path / "scan.txt", 0.005, "um").heights, expected, atol=1e-12)


def test_arrays_and_grey_images_are_read(tmp_path):
    levels = (1000 * SCAN).round().astype(np.uint16)
    np.save(tmp_path / "scan.npy", levels)
    for name in ("scan.png", "scan.tif"):
        Image.fromarray(levels).save(tmp_path / name)
    for name in ("scan.npy", "scan.png", "scan.tif"):
        texture = sim.height_map(tmp_path / name, 0.01, depth=0.2, repeat="wrap")
        np.testing.assert_allclose(texture.heights, 0.2 * (SCAN - SCAN.min()) / np.ptp(SCAN), atol=1e-9)
    Image.new("RGB", (4, 4), (200, 30, 30)).save(tmp_path / "photo.png")
    with pytest.raises(sim.InputError, match="colours"):
        sim.height_map(tmp_path / "photo.png", 0.01, depth=0.2)
    Image.new("L", (4, 4)).save(tmp_path / "program.png", format="EPS")  # decoding it would run Ghostscript
    with pytest.raises(sim.InputError, match="cannot identify"):
        sim.height_map(tmp_path / "program.png", 0.01, depth=0.2)


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ([",0,1,2,3,4", *(f"{k},{line}" for k, line in enumerate(lines(",")))], "labels"),
        (["0,1,2,3,4", *lines(",")], "like a label"),
        (["x,y,z", *(f"{k},0,{z}" for k, z in enumerate(SCAN[:, 0]))], "list of positions"),
        ([*lines(","), "1,2,,4,5"], "line 7"),
        (["#DIV/0!,2,3,4,5", *lines(",")], "line 1"),
        ([*lines(","), "1,2,3"], "line 7"),
        ([*lines(","), "1,2,NaN,4,5"], "row 7, column 3"),
        ([*lines(","), "1,-9999,3,4,5"], "row 7, column 2, but the marker -9999"),
        ([*lines(","), "1,2,3,-3.4e38,5"], "row 7, column 4"),
    ],
)
def test_what_is_not_a_grid_of_heights_is_refused(tmp_path, rows, problem):
    (tmp_path / "scan.csv").write_text("\n".join(rows))
    with pytest.raises(sim.InputError, match=problem):
        sim.height_map(tmp_path / "scan.csv", 0.005, "um")


def test_a_files_unit_is_never_guessed(tmp_path):
    np.save(tmp_path / "scan.npy", SCAN)
    with pytest.raises(sim.InputError, match="unit="):
        sim.height_map(tmp_path / "scan.npy", 0.005)
    with pytest.raises(sim.InputError, match="Check its unit"):
        sim.height_map(tmp_path / "scan.npy", 0.005, "mm")
    with pytest.raises(sim.InputError, match=r"write pixel=0\.005"):
        sim.height_map(tmp_path / "scan.npy", 5, "um")
    assert sim.height_map(tmp_path / "scan.npy", 5, depth=0.04).pixel == 5


def test_a_masked_point_is_a_gap_and_an_images_brightest_level_is_not():
    with pytest.raises(sim.InputError, match="row 1, column 2"):
        sim.height_map(np.ma.masked_equal(SCAN, SCAN[0, 1]), 0.005, "um")
    for levels in ([0, 0, 65535, 65535], [0, 20000, 50000, 65535]):
        heights = sim.height_map(np.ma.array(levels), 0.005, depth=0.1, repeat="wrap").heights
        np.testing.assert_allclose(heights[0], np.divide(levels, 655350))


def test_sandpaper_scales_with_its_grains_and_each_seed_has_its_own():
    coarse, fine, other = sim.sandpaper(80), sim.sandpaper(400), sim.sandpaper(400, seed=1)
    assert coarse.heights.std() / fine.heights.std() == pytest.approx(201 / 35, rel=0.03)
    assert abs(np.corrcoef(fine.heights.ravel(), other.heights.ravel())[0, 1]) < 0.03
    np.testing.assert_array_equal(fine.heights, sim.sandpaper(400).heights)


def test_each_ball_rests_on_a_grating_where_geometry_puts_it():
    tables, x = ball_tables(sim.grating(0.2, 0.1)), np.arange(256) * 0.2 / 256
    for radius, heights in zip(tables.radii[1:], tables.heights[1:, 0], strict=True):
        aside = np.linspace(-radius, radius, 2001)
        exact = (0.05 * (1 - np.cos(2 * np.pi * (x[:, None] + aside) / 0.2)) + np.sqrt(radius**2 - aside**2)).max(1)
        np.testing.assert_allclose(heights + radius, exact, atol=0.03 * radius)
    assert tables.features[0] == pytest.approx(0.2, rel=0.01)


@given(arrays(float, (5, 7), elements=st.floats(0, 0.3)))
def test_a_larger_ball_never_sinks_lower_nor_rises_above_the_peaks(heights):
    tables = ball_tables(sim.height_map(heights, 0.05))
    assert (tables.heights >= tables.heights[0] - 1e-6).all() and tables.heights.max() <= tables.top + 1e-6


def test_the_map_is_hardly_stretched_anywhere_on_a_ball():
    ball = sim.objects.shapes(1, classes=["ball"], hold_out=False).objects[0].load().textured(sim.grating(1, 0.1))
    relief, (a, b, c) = mesh_relief(ball, ball.coating), ball.vertices[ball.faces.T]
    corners = np.rint((a + b + c) / 3 @ relief.grid_axes.T - relief.grid_start).astype(int)
    own, normals = np.cross(*relief.charts[relief.regions[tuple(corners.T)]].swapaxes(0, 1)), np.cross(b - a, c - a)
    cosines = np.abs((own * normals).sum(1)) / np.linalg.norm(own, axis=1) / np.linalg.norm(normals, axis=1)
    assert np.quantile(1 / cosines, 0.95) < 1.05


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("P150", "sandpaper grit=150"),
        (" p 150, Seed = 2", "sandpaper grit=150 seed=2"),
        ("Grating period=1; depth=0,5", "grating depth=0.5 period=1"),
        ("None", "smooth"),
    ],
)
def test_a_name_reads_back_as_itself(text, meaning):
    assert str(TextureName.read(text)) == meaning and TextureName.read(meaning) == TextureName.read(text)


@pytest.mark.parametrize(
    ("text", "problem"),
    [("rough", "no texture"), ("150", "no texture"), ("grating period=1", "depth="), ("P80 size=2", "no setting size"),
     ("grating period=1 um depth=2", "once"), ("P80 grit=90", "once"), ("P9", "grit=9")],
)  # fmt: skip
def test_a_wrong_name_is_refused(text, problem):
    with pytest.raises(sim.InputError, match=problem):
        TextureName.read(text).texture()


def test_the_patches_of_a_scan_share_no_pixel_and_follow_its_file(tmp_path):
    rows = np.arange(32.0)[:, None] ** 2 + np.arange(4)
    np.save(tmp_path / "my scan.npy", rows)
    objects = texture_patches({"scan": f"{tmp_path}/my scan.npy pixel=0.1 unit=um"}, per_class=4).objects
    for item, strip in zip(objects, np.split(rows, 4), strict=True):
        np.testing.assert_allclose(np.unique(item.load().coating.texture.heights), np.unique(strip - strip.min()) / 1e3)
    before = objects[0].fingerprint()
    np.save(tmp_path / "my scan.npy", 2 * rows)
    assert objects[0].fingerprint() != before
    with pytest.raises(sim.InputError, match="per_class"):
        texture_patches([f"{tmp_path}/my scan.npy pixel=0.1 unit=um"], per_class=5)
