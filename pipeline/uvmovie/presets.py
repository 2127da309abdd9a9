"""How much work each preset does. Nothing here depends on the source."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """`members` independent fits, each from the best of `starts` stills of which `finalists` are set moving,
    give `samples` posterior movies each.

    A round is `evaluations` steps towards the MAP and then an update of the prior, which takes `recovery_steps`.
    The fit's mesh has at most `oversampling` nodes in a beam, and about `nodes` on a side.
    Flows are sought on `flow_points` points, in
    `flow_iterations` steps, before each of the `flow_rounds`. The decoder takes `decoder_steps` in all.
    A fit that fails begins again once if it has `restarts`.
    """

    name: str
    members: int = 1
    starts: int = 1
    finalists: int = 1
    rounds: int = 0
    evaluations: int = 0
    recovery_steps: int = 0
    sketches: int = 0
    oversampling: int = 12
    nodes: int = 112
    flow_rounds: tuple[int, ...] = ()
    flow_points: int = 0
    flow_iterations: int = 0
    decoder_steps: int = 0
    samples: int = 0
    restarts: bool = True


EQUIVARIANT_STEPS = {"quick": 600, "default": 4000, "paper": 4000}
_QUICK = Recipe(
    "quick",
    starts=5,
    rounds=4,
    evaluations=40,
    recovery_steps=8,
    sketches=128,
    oversampling=9,
    nodes=88,
    flow_rounds=(0,),
    flow_points=30,
    flow_iterations=2,
    decoder_steps=40,
)
_DEFAULT = Recipe(
    "default",
    members=2,
    starts=10,
    finalists=3,
    rounds=8,
    evaluations=50,
    recovery_steps=10,
    sketches=256,
    flow_rounds=(0,),
    flow_points=44,
    flow_iterations=4,
    decoder_steps=128,
    samples=6,
)
PRESETS = {recipe.name: recipe for recipe in (_QUICK, _DEFAULT, Recipe("paper", decoder_steps=1600))}
