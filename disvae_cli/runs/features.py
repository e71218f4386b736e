"""Reads data for a model. Pictures may become a table of a vision model's features, computed once and then cached."""

from dataclasses import replace
from functools import cache
from typing import Any, cast

import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError, Progress, notes
from disvae_cli.config.training import Config
from disvae_cli.data.cache import cache_folder, digest
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.load import load_dataset
from disvae_cli.data.rows import hold_out
from disvae_cli.data.supervision import with_condition, with_covariates
from disvae_cli.data.tables.sheet import MatrixSheet
from disvae_cli.data.tables.table import load_table
from disvae_cli.files.atomic import replacing
from disvae_cli.records.forms.form import Form
from disvae_cli.records.forms.pictures import PictureForm
from disvae_cli.records.forms.table import FeatureForm


def load_items(
    options: DataOptions,
    config: Config,
    trained: Form | None,
    array: Any,
    progress: Progress,
    holdout: float | None = 0.0,
) -> Dataset:
    """The data as the model of `config` takes it: as features if it has them, and with its covariates."""
    if config.features:
        dataset = _load_features(options, config.features, cast(FeatureForm | None, trained), array, progress, holdout)
    else:
        dataset = load_dataset(options, trained, array, progress, holdout, labels=config.labels_used)
    fitted = None if trained else hold_out(len(dataset), holdout)[0]
    return with_condition(with_covariates(dataset, config.covariates, fitted), config.condition, fitted)


def _load_features(
    options: DataOptions, name: str, trained: FeatureForm | None, array: Any, progress: Progress, holdout: float | None
) -> Dataset:
    """A trained run loads its vision model only for new pictures."""

    @cache
    def vision() -> Any:
        from disvae_cli.runs.vision import VisionModel

        model = VisionModel(name, known["revision"] if known else None)
        if known and model.record["digest"] != known["digest"]:
            raise DisvaeError(
                f"{name} no longer has the weights that this run was trained on, or its pictures are now prepared or "
                "pooled differently. Restore the model's files if they have changed, or else train again."
            )
        return model

    known = trained.features if trained else None
    record = known or vision().record
    pictures = load_dataset(
        options, trained.pictures if trained else None, array, progress, sizer=None if known else vision().size_for
    )
    if not isinstance(pictures.preprocessing, PictureForm):
        raise DisvaeError(f"--features is for pictures, and {pictures.source} is a table.")
    fingerprint = digest(pictures.fingerprint, record["digest"])
    path = cache_folder() / "features" / f"{fingerprint}.npy"
    try:
        features = np.load(path)
    except OSError, ValueError, EOFError:
        notes.info(f"Computing the features of {len(pictures):,} pictures, once.")
        features = vision().features(pictures, progress)
        with replacing(path) as scratch:
            np.save(scratch, features)
    sheet = MatrixSheet(pictures.source, features, [f"feature_{at}" for at in range(features.shape[1])])
    table = load_table(pictures.source, sheet, DataOptions(missing=("none",)), trained, holdout)[0]
    columns: dict[str, Any] = vars(table.preprocessing) | {"missing": ()}
    form = trained or FeatureForm(**columns, features=record, pictures=pictures.preprocessing)
    return replace(pictures, items=table.items, preprocessing=form, fingerprint=fingerprint, pictures=pictures.items)
