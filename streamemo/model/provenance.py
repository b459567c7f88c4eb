"""How and on what a model was trained. It holds no paths and no speaker names."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Search:
    """One node's genetic search."""

    best_fitness: tuple[float, ...]  # in each generation
    # Mean branch recall on speakers that the search never saw, with its mask and with every input.
    unseen_masked: float | None = None
    unseen_unmasked: float | None = None


@dataclass(frozen=True)
class Clustering:
    """Ward's clustering of one flat classifier's confusions."""

    errors: dict[str, float]  # of each flat classifier that was tried
    chosen: str
    confusion: tuple[tuple[float, ...], ...]  # rows are true classes, and sum to 1
    linkage: tuple[tuple[float, ...], ...]  # in SciPy's format


@dataclass(frozen=True)
class Provenance:
    method: str
    settings: dict[str, str] = field(default_factory=dict)
    clips: dict[str, int] = field(default_factory=dict)  # by emotion
    n_speakers: int = 0
    fingerprints: bytes = b""  # six bytes each; see `training/corpus/fingerprints.py`
    searches: tuple[Search, ...] = ()
    clustering: Clustering | None = None
