import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

import neuro
from neuro.recordings.experiment import Experiment
from neuro.recordings.stretches import runs

STIMULUS = np.array([[1, -1], [-1, 1], [1, 1], [-1, -1]])
COUNTS = np.array([[0, 1], [2, 0], [1, 1], [0, 3]])


@pytest.mark.parametrize(
    "kind",
    [
        np.ndarray.tolist,
        np.ma.array,
        pd.DataFrame,
        scipy.sparse.csr_array,
        torch.tensor,
        lambda values: values.astype(">f8"),
        lambda values: values.astype(object),
        lambda values: pd.DataFrame(values).astype("Int64"),
        lambda values: torch.tensor(values, dtype=torch.bfloat16, requires_grad=True),
    ],
)
def test_every_kind_of_array_gives_the_same_experiment(kind):
    made = Experiment(kind(STIMULUS), kind(COUNTS), frame_rate=np.float32(100))
    assert type(made.stimulus) is np.ndarray
    assert made.counts.dtype == np.float32
    assert made.stimulus.tolist() == STIMULUS.tolist()
    assert made.counts.tolist() == COUNTS.tolist()
    assert (made.neurons, made.spatial_axes, made.frame_rate) == (["1", "2"], 1, 100)
    assert repr(made) == "Experiment(2 neurons, 4 frames of shape (2,) at 100 Hz)"


def test_missing_values_are_never_used_and_the_callers_arrays_stay_as_they_were():
    stimulus = np.ma.array([[1, -1], [900, 1], [1, 1], [-1, -1]], mask=[[0, 0], [1, 0], [0, 0], [0, 0]])
    counts = np.ma.masked_equal([0.0, 1, -7, 2], -7)
    made = Experiment(stimulus, counts, trial=np.ma.masked_equal([5, 5, 5, 9], 9)).without_gaps()
    assert made.trial.tolist() == [5, -1, 5, -1]
    np.testing.assert_array_equal(made.counts, [[0], [1], [np.nan], [2]])
    assert (
        made.without_gaps().notes
        == made.notes
        == ["1 frames have no stimulus value or eye position, and are left out."]
    )
    assert (stimulus.data[1, 0], counts.data[2]) == (900, -7)
    table = pd.DataFrame({"a": pd.array([1, None, 0, 2], "Int64"), "b": [0, 1, 2, 3]})
    made = Experiment(STIMULUS, table)
    assert made.neurons == ["a", "b"]
    np.testing.assert_array_equal(made.counts[:, 0], [1, np.nan, 0, 2])


def test_labels_may_be_names_or_numbers():
    made = Experiment(
        STIMULUS,
        COUNTS,
        trial=["b", "b", None, "a"],
        stimulus_id=[7.0, np.nan, -1, 7],
        split=pd.Series(["train", None, "test", "none"], dtype="category"),
        covariates=pd.DataFrame({"speed": [1, 2, 3, 4]}),
    )
    assert runs(made.trial).tolist() == [[0, 2], [2, 3], [3, 4]]
    assert made.trial[2] == -1
    assert made.stimulus_id.tolist() == ["7", "", "", "7"]
    assert made.split.tolist() == ["train", "none", "test", "none"]
    assert made.covariates["speed"].tolist() == [1, 2, 3, 4]


def test_coarser_bins_keep_what_their_frames_share():
    extras = {"stimulus_id": list("aabc"), "split": ["val", "val", "train", "test"], "covariates": {"x": [1, 2, 3, 5]}}
    made = Experiment(STIMULUS, COUNTS, 100, **extras).coarser(2)
    assert made.stimulus_id.tolist() == ["a", ""]
    assert made.split.tolist() == ["val", "none"]
    assert made.covariates["x"].tolist() == [1.5, 4]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"counts": COUNTS.T}, "first axis of each must be time"),
        ({"counts": COUNTS / 2}, "count 0.5 in frame 0.*not rates"),
        ({"counts": np.zeros((4, 2, 3))}, "Join trials end to end"),
        ({"counts": [[1], [1, 2], [], [3]]}, "differ in length"),
        ({"stimulus": list("abcd")}, "real numbers"),
        ({"stimulus": STIMULUS * 1j}, "real numbers"),
        ({"stimulus": None}, "real numbers"),
        ({"stimulus": np.zeros((4, 5, 5, 3))}, "spatial_axes=0, 1 or 2"),
        ({"frame_rate": 0}, "positive number of hertz"),
        ({"grey": "median"}, "number or 'mean'"),
        ({"multi": [0, 2]}, "true or false"),
        ({"neurons": ["a", "a"]}, "same name"),
        ({"split": ["train", "training", "val", "test"]}, "'training'"),
        ({"split": "last"}, "a name for each frame"),
        ({"covariates": np.zeros(4)}, "need names"),
        ({"covariates": {"speed": [1, 2]}}, "'speed' have 2"),
    ],
)
def test_bad_input_is_refused_with_its_cause(given, message):
    with pytest.raises(neuro.InputError, match=message):
        Experiment(**{"stimulus": STIMULUS, "counts": COUNTS} | given)
