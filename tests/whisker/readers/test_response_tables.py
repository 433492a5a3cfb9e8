import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neuro
import sim
import whisker
from whisker.readers.animals import read_animals
from whisker.readers.responses import RankingOptions

WIDE = "stimulus,n1,n2,n3\nmug,1,2,4.5\nring,3,,1\nmug,2,2,0\n"
MEANS = [[1.5, 2, 2.25], [3, np.nan, 1]]


def read_recordings(path, how=None):
    return read_animals(path, how).animals


def read(folder, text, how=None):
    (folder / "lab.csv").write_text(text, encoding="utf-8")
    return read_recordings(folder / "lab.csv", how)


@pytest.mark.parametrize(
    "text",
    [
        WIDE,
        "\ufeffRates from Tuesday\n\nStimulus;N1;N2;N3\r\nmug;1;2;4,5\r\n;;;\r\nring;3;NaN;1\r\nmug;2;2;0\r\n",
        ",trial,condition,n1,n2,n3,licks\n0,1,mug,1,2,4.5,7\n1,2,ring,3,NA,1,0\n2,3,mug,2,2,0,3\n",
        "stimulus,trial,unit,rate\nmug,1,a,1\nring,1,a,3\nmug,2,a,2\nmug,2,b,2\nmug,1,b,2\nmug,1,c,4.5\nmug,2,c,0\nring,1,c,1\n",
        "neuron,stimulus,response\na,mug,1\na,mug,2\na,ring,3\nb,mug,2\nb,mug,2\nc,mug,4.5\nc,mug,0\nc,ring,1\n",
        "cell,mug,ring\na,1,3\nb,2,\nc,4.5,1\na,2,\nb,2,\nc,0,\n",
        ",Trial,Unit,ring,mug\n0,2,a,,2\n1,1,a,3,1\n2,1,b,,2\n3,1,c,1,4.5\n4,2,c,,0\n5,2,b,,2\n",
    ],
)
def test_every_form_of_a_table_gives_the_same_responses(tmp_path, text):
    (responses,) = read(tmp_path, text).values()
    assert responses.stimuli == ("mug", "ring") and responses.repeats.tolist() == [2, 1]
    np.testing.assert_array_equal(responses.means(), MEANS)


@given(st.integers(0, 10**6))
def test_what_pandas_writes_is_read_back(tmp_path_factory, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("table")
    labels = rng.permutation(np.tile(np.arange(1, 5), rng.integers(1, 3)))
    values = rng.standard_normal((len(labels), 4)) * 10.0 ** rng.integers(-6, 6)
    frame, expected = pd.DataFrame(values, columns=range(1, 5)), neuro.Responses(values, labels)
    frame.insert(0, "stimulus", labels)
    long = frame.melt("stimulus", var_name="unit").sample(frac=1, random_state=seed)
    for text in frame.to_csv(), frame.to_csv(index=False, sep="\t"), long.sort_values("unit", kind="stable").to_csv():
        np.testing.assert_allclose(read(folder, text)["lab"].means(), expected.means(), rtol=1e-9)
    rdm = expected.rdm()
    square = pd.DataFrame(rdm.matrix, rdm.labels, rdm.labels).sample(frac=1, random_state=seed)
    pairs = square.stack().rename_axis(["stimulus_a", "stimulus_b"]).rename("distance")
    for text in square.to_csv(), pairs.to_csv(), pairs[[a < b for a, b in pairs.index]].to_csv():
        np.testing.assert_allclose(read(folder, text)["lab"].on(rdm.labels), rdm.matrix)


def test_columns_that_are_not_taken_as_units_are_named(tmp_path):
    how = RankingOptions({"label": "shape"})
    assert read(tmp_path, "shape,session,speed,u1,u2\na,1,5,1,2\nb,1,6,3,1\n", how)["lab"].values.shape == (2, 2)
    assert "'session', 'speed' are not taken as units" in read_animals(tmp_path, how).notes[0]


def test_row_numbers_are_not_a_neuron(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).poisson(3, (8, 3)), columns=["n1", "n2", "n3"])
    saved = frame.assign(**{"stimulus": list("abcdabcd"), "Unnamed: 0": [5, 2, 7, 0, 1, 3, 6, 4], "Var1": range(1, 9)})
    np.testing.assert_array_equal(read(tmp_path, saved.to_csv())["lab"].values, frame)


def test_an_editors_hidden_copy_is_not_an_animal(tmp_path):
    (tmp_path / ".ipynb_checkpoints").mkdir()
    for name in "m.csv", ".ipynb_checkpoints/m-checkpoint.csv":
        (tmp_path / name).write_text(WIDE)
    assert list(read_recordings(tmp_path)) == ["m"]


def test_an_rdm_is_known_whatever_the_case_and_order_of_its_header(tmp_path):
    rdm = read(tmp_path, "C,B,E\u0301,Stimulus\n1,2,0,é\n3,0,2,b\n0,3,1,c\n")["lab"]
    assert (rdm["e\u0301", "b"], rdm["é", "c"], rdm["b", "c"]) == (2, 1, 3)


def test_one_animal_in_two_spellings_is_refused(tmp_path):
    with pytest.raises(whisker.InputError, match="'m1' and 'M1' differ only in case"):
        read(tmp_path, "animal,stimulus,n1,n2\nm1,mug,1,2\nM1,ring,3,1\n")


def test_rows_are_chosen_by_their_values(tmp_path):
    text = "stimulus,Outcome,n1,n2\nmug,Hit,1,2\nmug,miss,9,9\nring,hit,3,1\n"
    assert read(tmp_path, text, RankingOptions(where={"outcome": "hit"}))["lab"].means().tolist() == [[1, 2], [3, 1]]
    for where, message in ({"outcome": "correct"}, "holds 'Hit', 'hit', 'miss'"), ({"day": 1}, "no column 'day'"):
        with pytest.raises(neuro.InputError, match=message):
            read(tmp_path, text, RankingOptions(where=where))
    np.savez(tmp_path / "a.npz", responses=[[7, 8]], stimulus=["ring"])
    with pytest.raises(neuro.InputError, match="Its trials have no 'outcome'"):
        read_recordings(tmp_path / "a.npz", RankingOptions(where={"outcome": "hit"}))


def test_an_unnamed_first_column_is_not_guessed_at(tmp_path):
    text = ",1,2,3\n4,1,2,3\n5,4,5,6\n"
    with pytest.raises(neuro.InputError, match="rows=trials"):
        read(tmp_path, text)
    by_trial, by_unit = (read(tmp_path, text, RankingOptions(rows=rows))["lab"] for rows in ("trials", "units"))
    assert (by_trial.stimuli, by_unit.stimuli) == (("4", "5"), ("1", "2", "3"))
    assert by_trial.means().tolist() == by_unit.means().T.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_the_published_wall_tables_are_read_as_they_are(real_data):
    files = sorted(real_data.glob("neural/sofroniew2015_wall_distance/*/tuning.csv"))[:13]
    animals = read_recordings(files, RankingOptions(where={"label": "meanRate"}, rows="units"))
    assert sum(each.values.shape[1] for each in animals.values()) == 302
    for file, each in zip(files, animals.values(), strict=True):
        expected = pd.read_csv(file, index_col=0).query("label == 'meanRate'").drop(columns="label")
        assert each.stimuli == tuple(map(str, range(0, 31, 3)))
        np.testing.assert_allclose(each.means(), expected.T)


def test_files_are_animals_unless_they_name_one(tmp_path):
    for name, text in {
        "a/x.csv": WIDE,
        "b/x.csv": WIDE,
        "c.csv": "mouse,stimulus,u1,u2\nm,mug,1,2\nn,mug,5,6\n",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    np.savez(tmp_path / "d.npz", responses=[[7, 8]], stimulus=["ring"], animal="m")
    animals = read_recordings(tmp_path)
    assert list(animals) == ["a/x", "b/x", "m", "n"]
    np.testing.assert_array_equal(animals["m"].means(), [[1, 2, np.nan, np.nan], [np.nan, np.nan, 7, 8]])
    np.savez(tmp_path / "c.npz", responses=[[7, 8]], stimulus=["ring"])
    with pytest.raises(whisker.InputError, match="one recording in two formats"):
        read_recordings(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n1,n2\n1,2\n3,4\n", "never matched by position"),
        ("stimulus,n1,n2\nmug,1,fast\n", "line 2: n2 is 'fast'"),
        ("stimulus,n1,n2\nmug,1,2\n,1,2\n", "line 3: stimulus is empty"),
        ("stimulus,unit,hz\nmug,1,2\n", "no 'response'"),
        ("stimulus,trial,unit,rate\nmug,1,a,2\nmug,1,a,3\n", "Line 3 gives unit 'a' a second response"),
        (",a,b,c\na,1,0.2,0.1\nb,0.2,1,0.3\nc,0.1,0.3,1\n", "diagonal must be zero"),
        ("stimulus,a,b,see\na,0,2,1\nb,2,0,3\nc,1,3,0\n", "among the rows: 'c'. Only among the columns: 'see'"),
        ("stimulus,1,2,3\n1,0,2,1\n2,2,0,3\n3,1,3,0\nTotal,3,5,4\n", "among the rows: 'Total'"),
        ("unit,mug,ring\na,1,2\nb,3,4\nMean,2,3\n", "Line 4, 'Mean', is a summary"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises((neuro.InputError, sim.InputError), match=message) as refusal:
        read(tmp_path, text)
    assert str(refusal.value).count("lab.csv") == 1
