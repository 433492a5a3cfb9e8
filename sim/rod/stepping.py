"""One time step of one whisker: Newton's method, with the contacts kept true as it goes."""

from __future__ import annotations

import math
from typing import NamedTuple

from sim.rod.bdf2 import Step, begin_step, end_step
from sim.rod.collision import block_crossings, follow_edges, renew_contacts
from sim.rod.compiler import deep_kernel, inline, kernel
from sim.rod.contact_law import AGREED, SWITCHED, review_contacts
from sim.rod.dynamics import eliminate, move, substitute
from sim.rod.relief import Relief
from sim.rod.relief_contacts import follow_relief, overreach, renew_on_relief, set_leeways
from sim.rod.scene import Scene
from sim.rod.state import Links
from sim.rod.tree import Tree
from sim.rod.vectors import (
    ZERO,
    Pose,
    add,
    compose,
    dot,
    get,
    get_quat,
    inverse,
    norm,
    plus,
    put,
    put_quat,
    rotate,
    sub,
    times,
)

# A step has converged when the contact forces obey their law to within this share of the largest, the last iteration
# turned no link by more than this many radians (what remains goes as its square), and the pressing links are within a
# slack of the true surface.
_FORCE_TOLERANCE, _TURN_TOLERANCE = 0.05, 0.1

# The next step closes what gap is left, which kicks the whisker. So the slack is a speed in mm/s times the step's
# length, up to a limit in mm. It doubles with each solve past the strict ones, since contacts can take turns for ever.
_SLACK_SPEED, _MOST_SLACK, _STRICT_SOLVES = 2.0, 0.02, 8

HALVINGS = 10
"""A step that cannot be solved is halved, at most this many times."""

_LARGEST_TURN = 0.8  # rad in one iteration
_SOLVES = 32  # in one step
_SWITCHES = 4  # solves in a row that only change the contacts' states
_CROSSINGS = 4  # moves in a row that go through the mesh

STILL, STRAIGHT, PARABOLA = range(3)
"""Newton's method starts from bends that stay as they are, go on at their mean rate, or keep their acceleration."""


class Rules(NamedTuple):
    """How a step is solved.

    Attributes
    ----------
    guess
        `STILL`, `STRAIGHT` or `PARABOLA`.
    strictness
        Divides the tolerances of force and turn.
    slack_time
        The length of step, in s, that the contacts' slack is to suit.
    allowed, scale
        The step is given up if its error passes ``allowed``. The error is a share of the size of the bending moments,
        which counts as at least ``scale`` mN·mm.
    tolerance
        The error that the steps aim for. On relief, a link that uses all its leeway counts as making this error.
    lenient
        Take the step even if its contacts never settle on sticking or sliding, so long as the pose is sound. That
        happens as a slide comes to a stop and has no direction left, and shorter steps do not cure it.
    """

    guess: int
    strictness: float
    slack_time: float
    allowed: float
    scale: float
    tolerance: float
    lenient: bool


@kernel
def lay_at_rest(links: Links, follicle: Pose) -> None:
    """Put a whisker in its resting shape, still in the head frame and touching nothing."""
    node = follicle[0]
    for i in range(len(links)):
        link = links[i]
        node = add(node, rotate(follicle[1], get(link.fixed.rest)))
        put_quat(link.quat, follicle[1])
        put(link.node, node)
        put(link.bend, ZERO)
        put(link.load, ZERO)
        for rate in (link.velocity, link.mean_velocity, link.mean_acceleration, link.bend_rate, link.mean_bend_rate):
            put(rate, ZERO)
        link.spin, link.mean_spin, link.spin_acceleration = 0.0, 0.0, 0.0
        link.travel, link.stale, link.count = 0.0, math.inf, 0


@inline
def _predict(links: Links, follicle: Pose, step: Step, guess: int) -> None:
    """Extrapolate the bends to the end of the step, and move the whisker with its follicle to the first guess.

    Starting from the old pose would leave out the square of the step's turn. Inertia divides that by the square of the
    step, so an error like the centripetal force would stay however fine the steps were.
    """
    # A quaternion and its negative are one rotation, but the base joint counts its turns from the one it had.
    half, cosine = compose(follicle[1], inverse(get_quat(links[0].quat)))
    sign = math.copysign(1.0, cosine)
    put_quat(links[0].quat, (times(sign, follicle[1][0]), sign * follicle[1][1]))
    put(links[0].shift, sub(follicle[0], get(links[0].node)))
    turn, curving = times(2 * sign, half), step.length * (1 + step.length / step.last)
    for i in range(1, len(links)):
        link, mean_rate = links[i], get(links[i].mean_bend_rate)
        straight = times(step.length, mean_rate)
        curved = plus(straight, curving, sub(get(link.bend_rate), mean_rate))
        put(link.expected_bend, add(get(link.bend), curved))
        if guess != STILL:
            turn = add(turn, rotate(get_quat(links[i - 1].quat), curved if guess == PARABOLA else straight))
        put(link.turn, turn)
    move(links, 1.0)


@inline
def _error(links: Links, scale: float) -> tuple[float, float]:
    """How far the bending moments are from those expected, as a share of their size, and that size in mN·mm."""
    departure = size = 0.0
    for i in range(1, len(links)):
        link, bend = links[i], get(links[i].bend)
        apart = sub(bend, get(link.expected_bend))
        departure += link.fixed.weight * dot(apart, apart)
        size += link.fixed.weight * dot(bend, bend)
    size = math.sqrt(size)
    return math.sqrt(departure) / max(size, scale), size


@kernel
def _undo(links: Links) -> None:
    """Go back to the start of the step. A link's clearance falls by as much as that takes it from its safe position."""
    back = 0.0
    for i in range(len(links)):
        link = links[i]
        start_back, back = back, norm(sub(get(link.safe_node), get(link.start_node)))
        put(link.node, get(link.start_node))
        put(link.safe_node, get(link.start_node))
        put_quat(link.quat, get_quat(link.start_quat))
        if i:
            put(link.bend, get(link.start_bend))
            link.clearance -= max(start_back, back)
            link.stale, link.count = link.stale + max(start_back, back), link.start_count
            for k in range(link.count):
                link.contacts[k] = link.start_contacts[k]


@inline
def renew(tree: Tree, scene: Scene, relief: Relief | None, links: Links, slack: float) -> float:
    """`renew_contacts` on a smooth mesh, and `renew_on_relief` on a textured one."""
    if relief is not None:
        return renew_on_relief(tree, scene, relief, links, slack)
    return renew_contacts(tree, scene, links, slack)


@deep_kernel
def take_step(
    tree: Tree, scene: Scene, relief: Relief | None, links: Links, follicle: Pose, step: Step, rules: Rules
) -> tuple[bool, float, float]:
    """Advance by a step, at whose end the follicle has this pose in the object's frame.

    Returns whether the step was taken, its error, and the size of the bending moments. If the error is more than is
    allowed, the whisker is left as it was. So it is if the step cannot be solved, and then the error is infinite.
    """
    begin_step(links, step)
    _predict(links, follicle, step, rules.guess)
    switches = crossings = 0
    slack, most_slack, texture = _SLACK_SPEED * rules.slack_time, _MOST_SLACK, scene.texture
    if relief is not None:
        set_leeways(scene, links, rules.strictness**2)
        follow_relief(tree, scene, relief, links)
        feature = links[-1].fixed.feature
        # Halving a step does not undo the overlap with a grain that was found late, so each halving allows more.
        most_slack = min(most_slack, texture.most_slack * feature * rules.slack_time / step.length)
        slack = min(slack, texture.slack * feature)
    else:
        follow_edges(links)
    for solves in range(_SOLVES):
        slack = min(slack if solves < _STRICT_SOLVES else 2 * slack, most_slack)
        eliminate(relief, links, scene.friction, step.length)
        turn = substitute(links, follicle[0])
        if turn == math.inf:
            break
        verdict = review_contacts(scene, relief, links, step.length, slack, _FORCE_TOLERANCE / rules.strictness)
        if verdict == SWITCHED and switches < _SWITCHES:
            switches += 1
            continue
        switches = 0
        move(links, min(1.0, _LARGEST_TURN / turn))
        error, size = _error(links, rules.scale)
        if relief is not None:
            error = max(error, rules.tolerance * overreach(links))
        if error > rules.allowed:
            _undo(links)
            return False, error, size
        if block_crossings(tree, scene, links):
            crossings += 1
            if crossings > _CROSSINGS:
                break
            continue
        crossings = 0
        gap = renew(tree, scene, relief, links, slack)
        if math.isnan(gap):
            break
        is_agreed = verdict == AGREED or (rules.lenient and solves >= 2 * _STRICT_SOLVES)
        if is_agreed and turn * rules.strictness < _TURN_TOLERANCE and gap < slack:
            end_step(links, step)
            return True, error, size
    _undo(links)
    return False, math.inf, 0.0
