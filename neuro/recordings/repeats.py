"""Recognising what was shown more than once: stretches of stimulus, whole trials and still images.

Arrays here have one value for each frame of all the experiments, laid end to end.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import qr
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import gammainc

from neuro.recordings.experiment import Experiment
from neuro.recordings.images import near_copies
from neuro.recordings.stretches import numbered, position_in_run, runs, trial_spans

_WINDOW = 32  # changes of frame in a row that must agree. Even binary flicker does so by chance once in 10¹⁵ times.
_NEVER_BY_CHANCE = 2.0**-40  # two frames that agree less often than this are pictures, not the letters of an alphabet
_SAMPLE_FRAMES, _SAMPLE_PIXELS, _BASIS_FRAMES = 2048, 512, 256


@dataclass(frozen=True, eq=False)
class Ties:
    """Which frames must be in the same split.

    Attributes
    ----------
    identity
        The same for frames that are copies of each other. A blank counts as a copy of the image that it belongs to.
    unit
        The same for frames that must not be parted.
    blank
        Frames with no image, which a model may look back into from any split.
    has_images
        Whether single images or ids tie frames that lie apart, so that splits may alternate from image to image.
    like_noise
        Whether those images are so few or so simple that they may be the frames of a noise movie.
    """

    identity: np.ndarray
    unit: np.ndarray
    blank: np.ndarray
    has_images: bool = False
    like_noise: bool = False

    @classmethod
    def of_copies(cls, identity: np.ndarray) -> "Ties":
        return cls(identity, identity, np.zeros(len(identity), bool))


class Frames:
    """The frames of some experiments, and the repeats among them."""

    def __init__(self, experiments: Sequence[Experiment]) -> None:
        self.experiments = experiments
        self.edges = np.cumsum([0, *(len(each.stimulus) for each in experiments)])
        self.source = np.repeat(np.arange(len(experiments), dtype=np.int32), np.diff(self.edges))
        self.hashes = np.concatenate([_hashes(each.stimulus) for each in experiments])
        trials = np.concatenate([each.trial for each in experiments])
        self.trial = np.where(trials < 0, -1, numbered(trials, self.source))

    def by_experiment(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self.edges[1:-1])

    @cached_property
    def identity(self) -> np.ndarray:
        """Where each frame first came, if it is part of a stretch or a whole trial that is shown again."""
        starts, stops = runs(self.hashes, self.source).T
        windows = mixed(self.hashes[starts] + (stops - starts).astype(np.uint64))
        for step in 2 ** np.arange(_WINDOW.bit_length() - 1):
            windows = mixed(windows[:-step]) + windows[step:]
        _, first, same = np.unique(windows, return_index=True, return_inverse=True)
        again = np.flatnonzero(first[same] < np.arange(len(windows)))
        earliest, earlier = np.arange(len(starts)), first[same][again]
        for offset in range(_WINDOW):
            earliest[again + offset] = np.minimum(earliest[again + offset], earlier + offset)
        identity = np.arange(len(self.hashes)) + np.repeat(starts[earliest] - starts, stops - starts)

        shown: dict[bytes, int] = {}
        for start, stop in trial_spans(self.trial).tolist():
            before = shown.setdefault(self.hashes[start:stop].tobytes(), start)
            identity[start:stop] = identity[before : before + stop - start]
        while not np.array_equal(identity, identity[identity]):
            identity = identity[identity]
        return identity

    def ties(self) -> Ties:
        """Copies are tied, and so are all showings of a still image, and all frames with one ``stimulus_id``.

        Frames count as repeated images if equal pairs are over five times as common as independent pixels would make
        them. Binary flicker, a few bars and sparse noise therefore do not. Images count as ``like_noise`` if each has
        under 40 bits, or if they are flashed for up to four frames, 100 times or more. The blank screen after an
        image goes with that image.
        """
        ids = self.stimulus_ids[1]
        has_ids = bool((ids >= 0).any())
        image, blank = np.full(len(ids), -1), np.zeros(len(ids), bool)
        recurring = []
        for shape in dict.fromkeys(each.stimulus.shape[1:] for each in self.experiments):
            if not shape and not has_ids:  # one number is no image
                continue
            showings = _Showings(self, shape)
            if not len(showings.starts):
                continue
            if showings.recur_by_design:
                recurring.append(showings)
            if showings.recur_by_design or showings.chance < _NEVER_BY_CHANCE:
                showings.mark_images(image)
            showings.mark_blanks(blank)

        if not recurring and not has_ids:
            unit = _components(self.identity, image) if (image >= 0).any() else self.identity
            return Ties(self.identity, unit, np.zeros_like(blank))
        # An id that only blanks have, such as 0 for the grey screen, names no stimulus.
        ids = np.where(np.isin(ids, ids[~blank]), ids, -1)
        blank &= ids < 0
        owner = self._owners(blank)
        own_copy = np.where(owner == np.arange(len(owner)), self.identity, np.arange(len(owner)))
        unit = _components(own_copy, image, first_with_label(ids))
        like_noise = not has_ids and all(each.like_noise for each in recurring)
        return Ties(self.identity[owner], unit[owner], blank, has_images=True, like_noise=like_noise)

    def ties_of_flashed_images(self) -> Ties:
        """Each frame is an image. It is tied to its copies and near copies, and to those with its ``stimulus_id``."""
        same = first_with_label(np.unique(self.hashes, return_inverse=True)[1])
        shapes = [each.stimulus.shape[1:] for each in self.experiments]
        near = np.full(len(same), -1)
        for shape in dict.fromkeys(shapes):
            has_shape = np.array([each == shape for each in shapes])[self.source]
            distinct = np.unique(same[has_shape & (self.trial >= 0)])
            if len(distinct) < 2:
                continue
            pairs = near_copies(self.pixels(distinct))
            graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(distinct),) * 2)
            near[distinct] = distinct[first_with_label(connected_components(graph, directed=False)[1])]
        unit = _components(same, near, first_with_label(self.stimulus_ids[1]))
        return Ties(same, unit, np.zeros(len(same), bool), has_images=True)

    @cached_property
    def stimulus_ids(self) -> tuple[list[str], np.ndarray]:
        """The ids that occur, and each frame's place among them, or −1."""
        codes = np.full(len(self.hashes), -1)
        places: dict[str, int] = {}
        for each, own in zip(self.experiments, self.by_experiment(codes), strict=True):
            if each.stimulus_id is not None:
                names, which = np.unique(each.stimulus_id, return_inverse=True)
                numbers = [places.setdefault(name, len(places)) if name else -1 for name in names.tolist()]
                own[:] = np.where(each.trial >= 0, np.array(numbers)[which], -1)
        return list(places), codes

    def same_view(self, unit: np.ndarray, lags: int) -> np.ndarray:
        """The same number for bins that come as long after the start of the same image, and see the same frames."""
        key = mixed(mixed(unit.astype(np.uint64)) + position_in_run(unit, self.trial).astype(np.uint64))
        for lag in range(lags):
            key = mixed(key + np.roll(self.hashes, lag))
        _, first, which = np.unique(key, return_index=True, return_inverse=True)
        return first[which]

    def _owners(self, blank: np.ndarray) -> np.ndarray:
        """A blank belongs to the frame before it, whose response it holds, or at a trial's start to the one after."""
        place = np.arange(len(blank))
        before = np.maximum.accumulate(np.where(blank, 0, place))
        after = np.minimum.accumulate(np.where(blank, place[-1], place)[::-1])[::-1]
        owner = place
        for other in after, before:
            owner = np.where(~blank[other] & (self.trial[other] == self.trial), other, owner)
        return owner

    def pixels(self, frames: np.ndarray, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """``(frame, pixel)`` of some frames of one shape, which must be given in order."""
        cuts = np.searchsorted(frames, self.edges)
        return np.concatenate(
            [
                each.stimulus[frames[start:stop] - edge].reshape(stop - start, -1)[:, columns].astype(np.float32)
                for each, edge, start, stop in zip(self.experiments, self.edges, cuts, cuts[1:], strict=False)
                if start < stop
            ]
        )


class _Showings:
    """The showings of frames of one shape. A showing is a run of equal frames within a trial.

    Attributes
    ----------
    picture
        ``(showing,)``: which of the distinct frames it is.
    plain, background
        ``(picture,)``: which are no images, and which one of those, if any, is the blank screen.
    chance
        How often two frames would be equal if their pixels were drawn independently.
    """

    def __init__(self, frames: Frames, shape: tuple[int, ...]) -> None:
        self._frames, self._size = frames, int(np.prod(shape))
        spans = runs(frames.hashes, frames.trial)
        has_shape = np.array([each.stimulus.shape[1:] == shape for each in frames.experiments])
        spans = spans[(frames.trial[spans[:, 0]] >= 0) & has_shape[frames.source[spans[:, 0]]]]
        self.starts, self.lengths = spans[:, 0], spans[:, 1] - spans[:, 0]
        self.chance, self.recur_by_design, self.like_noise = 1.0, False, False
        if not len(spans):
            return
        _, first, self.picture = np.unique(frames.hashes[self.starts], return_index=True, return_inverse=True)
        self._first = self.starts[first]
        self._duration = np.bincount(self.picture, self.lengths)
        is_new = frames.identity[self.starts] == self.starts
        times = np.bincount(self.picture[is_new], minlength=len(first))
        # What is neither held nor shown again outside a repeated stretch needs no closer look.
        self._is_tied = (times > 1) | (self._duration > np.bincount(self.picture))
        self.plain, self.background = self._plain_pictures(times)
        times[self.plain] = 0
        if not (self._is_tied & ~self.plain).any() or self._size == 1 or np.count_nonzero(times) < 3:
            return

        is_image = is_new & ~self.plain[self.picture]
        self.chance = _chance_of_equal_frames(self._sample(self.starts[is_image]))
        pairs = float(np.sum(times * (times - 1.0)) / 2)
        expected = self.chance * times.sum() * (times.sum() - 1.0) / 2
        # The incomplete gamma function is the chance that a Poisson count with this mean is at least so large.
        self.recur_by_design = bool(pairs > 5 * expected and gammainc(pairs, expected) < 1e-6)
        if self.recur_by_design:
            is_flashed = times[times > 1].mean() >= 100 and np.median(self.lengths[is_image]) <= 4
            self.like_noise = bool(is_flashed or self.chance >= _NEVER_BY_CHANCE)

    def _plain_pictures(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Uniform frames are no images. Nor is a screen that comes between images, or has only a fixation dot."""
        plain = np.zeros(len(times), bool)
        tied = np.flatnonzero(self._is_tied)
        tied = tied[np.argsort(self._first[tied])]
        step = max(2**20 // self._size, 1)
        for start in range(0, len(tied), step):
            pixels = self._frames.pixels(self._first[tied[start : start + step]])
            plain[tied[start : start + step]] = (pixels == pixels[:, :1]).all(1)
        if len(times) > 3:
            second, commonest = np.argpartition(times, -2)[-2:]
            pixels = self._frames.pixels(self._first[[commonest]])
            is_bare = np.mean(pixels == np.median(pixels)) >= 0.9
            if times[commonest] >= 3 * max(times[second], 1) and (is_bare or 3 * times[commonest] >= times.sum()):
                plain[commonest] = True
        longest = np.arange(len(times)) == np.argmax(self._duration * plain)
        return plain, plain & longest

    def _sample(self, frames: np.ndarray) -> np.ndarray:
        """Some pixels that vary, in some of these frames."""
        rng = np.random.default_rng(0)
        frames = np.sort(rng.choice(frames, min(len(frames), _SAMPLE_FRAMES), replace=False))
        parts = np.array_split(frames, min(len(frames), len(frames) * self._size // 2**22 + 1))
        reference = self._frames.pixels(frames[:1])
        varies = np.any([(self._frames.pixels(part) != reference).any(0) for part in parts], axis=0)
        columns = rng.permutation(np.flatnonzero(varies))[:_SAMPLE_PIXELS]
        return np.concatenate([self._frames.pixels(part, columns) for part in parts])

    def mark_images(self, image: np.ndarray) -> None:
        """Give each frame of an image the place at which that image first came."""
        chosen = ~self.plain[self.picture] & self._is_tied[self.picture]
        image[self._places(chosen)] = np.repeat(self._first[self.picture[chosen]], self.lengths[chosen])

    def mark_blanks(self, blank: np.ndarray) -> None:
        blank[self._places(self.background[self.picture])] = True

    def _places(self, chosen: np.ndarray) -> np.ndarray:
        """Every frame of some showings."""
        lengths = self.lengths[chosen]
        return np.arange(lengths.sum()) + np.repeat(self.starts[chosen] - (np.cumsum(lengths) - lengths), lengths)


def _chance_of_equal_frames(sample: np.ndarray) -> float:
    """The product, over the independent pixels of ``(frame, pixel)``, of the chance that two frames agree in each.

    Pixels that follow from others do not count, as when a few bars are drawn on many pixels.
    """
    if not sample.size:
        return 1.0
    first = np.unique(_hashes(sample), return_index=True)[1]
    distinct = sample[np.sort(first)[:_BASIS_FRAMES]].astype(float)
    triangle, order = qr(distinct - distinct.mean(0), mode="r", pivoting=True)
    strength = np.abs(np.diag(triangle))
    rank = int(np.sum(strength > 1e-5 * strength[0]))
    # Where no frame follows from the others, the frames are too few to show which pixels do. Only copies are left out.
    columns = np.unique(_hashes(sample.T), return_index=True)[1] if rank == len(distinct) - 1 else order[:rank]
    shares = (np.unique(sample[:, column], return_counts=True)[1] / len(sample) for column in columns)
    return float(np.prod([share @ share for share in shares]))


def first_with_label(labels: np.ndarray) -> np.ndarray:
    """For each label, the place at which it first comes; −1 for a negative one, which stands for no label."""
    _, first, which = np.unique(labels, return_index=True, return_inverse=True)
    return np.where(labels < 0, -1, first[which])


def _components(*links: np.ndarray) -> np.ndarray:
    """A number for each set of frames that are joined by links. A link is another frame's place, or −1."""
    frames = len(links[0])
    linked = [np.flatnonzero(each >= 0) for each in links]
    sources = np.concatenate(linked)
    targets = np.concatenate([each[places] for each, places in zip(links, linked, strict=True)])
    graph = coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(frames, frames))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def mixed(values: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)


def _hashes(stimulus: np.ndarray) -> np.ndarray:
    """One for each frame, whatever type its numbers have."""
    size = stimulus[0].size
    keys, step = mixed(np.arange(1, size + 1, dtype=np.uint64)), max(2**16 // size, 1)
    hashes = []
    for start in range(0, len(stimulus), step):
        values = stimulus[start : start + step].astype(np.float32, order="C").reshape(-1, size)
        values += 0  # which turns −0 into 0
        hashes.append(mixed(values.view(np.uint32) + keys).sum(1))
    return np.concatenate(hashes)
