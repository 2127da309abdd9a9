"""How much work each preset does. Nothing here depends on the source."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """`members` independent fits, each from the best of `starts` stills of which `finalists` are set moving,
    give `samples` posterior movies each.

    A round is `evaluations` steps up the posterior and then an update of the prior, which takes
    `rehearsal_steps`. The fit's own grid has at most `oversampling` pixels for each beam.
    """

    name: str
    members: int = 1
    starts: int = 1
    rounds: int = 0
    evaluations: int = 0
    rehearsal_steps: int = 0
    sketches: int = 0
    oversampling: int = 12
    decoder_steps: int = 0
    samples: int = 0
    finalists: int = 1


EQUIVARIANT_STEPS = {"quick": 600, "default": 4000, "paper": 4000}
PRESETS = {
    recipe.name: recipe
    for recipe in (
        Recipe(
            "quick", 1, 3, rounds=4, evaluations=25, rehearsal_steps=8, sketches=128, oversampling=7, decoder_steps=20
        ),
        Recipe(
            "default",
            4,
            12,
            rounds=11,
            evaluations=70,
            rehearsal_steps=35,
            sketches=384,
            decoder_steps=200,
            samples=3,
            finalists=3,
        ),
        Recipe("paper", decoder_steps=2000),
    )
}
