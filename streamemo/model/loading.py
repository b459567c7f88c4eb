"""Find a model by its name or path, read it, and check that it works."""

from pathlib import Path

import numpy as np

from streamemo.errors import ModelError
from streamemo.model.file_format import parse_model_file
from streamemo.model.model import Model

BUNDLED = ("default", "classic")
LARGEST_BYTES = 500_000_000
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


def load_model(name_or_path: str | Path = "default") -> Model:
    """Load `default`, `classic` or a model file."""
    path = bundled_path(name_or_path) if name_or_path in BUNDLED else Path(name_or_path)
    try:
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size or LARGEST_BYTES, LARGEST_BYTES))
        model = parse_model_file(data, Model)
        _check(model)
    except OSError as error:
        fix = f"name a model file, or one of {', '.join(BUNDLED)}"
        raise ModelError(f"cannot read the model {path}: {error.strerror}; {fix}") from error
    except ModelError as error:
        raise ModelError(f"cannot use {path}: {error}") from error
    except _DAMAGE as error:
        problem = f"the model file is damaged ({error}); copy it again"
        raise ModelError(f"cannot use {path}: {problem}") from error
    return model


def bundled_path(name: str | Path) -> Path:
    return bundled_folder() / f"{name}.joblib"


def bundled_folder() -> Path:
    """A wheel has the models inside the package, and a checkout beside it."""
    package = Path(__file__).parent.parent
    return (package if (package / "models").is_dir() else package.parent) / "models"


def _check(model: Model) -> None:
    """Classify once, so that parts that do not fit together fail now and not during a call."""
    features = np.zeros((1, len(model.features.names)), np.float32)
    model.is_speech(features)
    plain = model.classify(features)
    rows = [plain.probabilities]
    if model.baseline:
        rows.append(model.classify_differences(plain.inputs, plain.inputs))
    for each in model.adaptations:  # these inputs may not have been taken for the site's
        for correction in filter(None, (each.plain, each.relative)):
            rows.append(correction(plain.inputs, plain.probabilities, np.ones((1, 1))))
    for row in rows:
        if row.shape != (1, len(model.priors)):
            raise ValueError("its trees and its priors do not have the same emotions")
        if not abs(row.sum() - 1) < 1e-3 or not (row * model.priors).sum() > 0:
            raise ValueError("its probabilities do not sum to 1")
