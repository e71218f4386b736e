"""Matrices of cells by genes: AnnData, its h5ad files, and what Cell Ranger writes."""

import re
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError, examples, notes, suggestion
from disvae_cli.data.arrays.containers import StoredArray, as_texts
from disvae_cli.data.read_errors import reading
from disvae_cli.data.tables.cells import distinct_columns
from disvae_cli.data.tables.sheet import MatrixSheet, Sheet

CODES_KEY = "X_disvae"  # in the obsm of a file of codes
MTX_SUFFIXES = (".mtx", ".mtx.gz")
GENES = "Gene Expression"  # Cell Ranger's other kinds of feature include antibodies and peaks


def require_anndata(path: Path) -> None:
    if find_spec("anndata") is None:
        raise DisvaeError(f"{path} needs the h5ad extra. Install it with: pip install anndata")


def read_h5ad(path: Path) -> Any:
    require_anndata(path)
    import anndata

    # The warnings are of old layouts and repeated names. A sparse array keeps the file's type of index, which a
    # sparse matrix would narrow, and which is part of the data's fingerprint.
    with warnings.catch_warnings(action="ignore"), anndata.settings.override(use_sparse_array_on_read=True):
        return anndata.read_h5ad(path)


def from_anndata(source: object, given: Any, options: DataOptions) -> Sheet:
    from scipy import sparse

    owners = {"X": given, **{f"layers/{name}": given for name in given.layers if name}}
    if given.raw is not None:
        owners["raw/X"] = given.raw
    key = options.key or "X"
    if key not in owners and f"layers/{key}" not in owners:
        raise DisvaeError(f"{source} has no matrix '{key}'. It has {examples(owners, 12)}")
    owner = owners.get(key, given)
    matrix = owner.X if key in ("X", "raw/X") else given.layers[key.removeprefix("layers/")]
    if matrix is None:
        raise DisvaeError(f"{source} has no X. Choose a layer with --key.")
    matrix = matrix[:]  # reads one that is backed by a file
    if sparse.issparse(matrix):
        matrix.check_format()  # an index that is out of range would crash the process
        matrix = sparse.csr_array(matrix)  # a slice's own class cannot be indexed again
    return _cells_by_genes(source, matrix, owner.var_names, dict(given.obs.items()), given.obs_names, options)


def _cells_by_genes(
    source: object, matrix: Any, genes: Any, obs: dict[str, Any], ids: Any, options: DataOptions
) -> Sheet:
    import pandas as pd

    index = "index" if "id" in obs or "id" in list(genes) else "id"
    about = pd.DataFrame({str(name): pd.Series(cells).array for name, cells in (obs | {index: ids}).items()})
    sheet = MatrixSheet(source, matrix, distinct_columns(genes), about, options.missing)
    sheet.row_names = (index,)
    return sheet


def find_mtx(folder: Path) -> Path | None:
    """The matrix in one of Cell Ranger's folders, or the filtered one in its whole output."""
    found = [*folder.glob("*matrix.mtx*")] or [*folder.glob("filtered_*/matrix.mtx*")]
    if len({path.name.removesuffix(".gz") for path in found}) > 1:
        raise DisvaeError(f"{folder} holds several matrices. Give one: {examples(sorted(map(str, found)))}")
    return min(found, default=None)


def read_mtx(path: Path, options: DataOptions) -> Sheet:
    """Its genes and barcodes lie beside it. In GEO, all three names start with the sample's."""
    import pandas as pd
    from scipy.io import mmread

    prefix = re.sub(r"(matrix)?\.mtx(\.gz)?$", "", path.name)

    def beside(*names: str) -> Any:
        files = [path.with_name(f"{prefix}{name}.tsv{packed}") for name in names for packed in ("", ".gz")]
        if (file := next(filter(Path.is_file, files), None)) is None:
            raise DisvaeError(f"{path} needs {files[0].name} or {files[1].name} beside it.")
        with reading(file, "a table"):
            return pd.read_csv(file, sep="\t", header=None, dtype=str, na_filter=False)

    features, barcodes = beside("features", "genes"), beside("barcodes")[0]
    names = features.get(1, features[0])  # the columns are the id, the name and, from version 3, the kind
    with reading(path, "a Matrix Market file"):
        return _from_features(path, mmread(path, spmatrix=False), names, features.get(2, GENES), barcodes, options)


def cell_ranger_h5(path: Path, arrays: Mapping[str, StoredArray], options: DataOptions) -> Sheet | None:
    """None for any other file. The one group is `matrix`; before version 3 there was one for each genome."""
    from scipy import sparse

    groups = [key.removesuffix("/indptr") for key in arrays if key.endswith("/indptr")]
    if not (groups := [group for group in groups if f"{group}/barcodes" in arrays]):
        return None
    if len(groups) > 1 and options.key not in groups:
        raise DisvaeError(f"{path} holds several genomes. Choose one with --key: {examples(groups)}")
    group = str(options.key) if options.key in groups else groups[0]

    def part(name: str) -> np.ndarray:
        return arrays[f"{group}/{name}"].read()

    with reading(path, "Cell Ranger's output"):
        matrix = sparse.csc_array((part("data"), part("indices"), part("indptr")), tuple(part("shape")))
        matrix.check_format()
        barcodes = as_texts(part("barcodes"))
        if f"{group}/gene_names" in arrays:
            return _from_features(path, matrix, as_texts(part("gene_names")), group, barcodes, options)
        names, kinds = as_texts(part("features/name")), as_texts(part("features/feature_type"))
        return _from_features(path, matrix, names, kinds, barcodes, options)


def _from_features(path: Path, matrix: Any, names: Any, kinds: Any, barcodes: Any, options: DataOptions) -> Sheet:
    """`matrix` is features x cells. One kind of feature is read: the one that --key names, or else the genes."""
    import pandas as pd

    if matrix.shape != (len(names), len(barcodes)):
        raise DisvaeError(f"{path} is {matrix.shape}, but has {len(names):,} features and {len(barcodes):,} barcodes.")
    features = pd.DataFrame({"name": names, "kind": kinds})
    present = features["kind"].unique().tolist()
    kind = options.key or (GENES if GENES in present else present[0])
    if kind not in present:
        raise DisvaeError(f"{path} has no features of the kind '{kind}'. {suggestion(kind, present)}")
    if len(present) > 1 and not options.key:
        notes.info(f"Reading the '{kind}' features of {path}. Choose with --key among {examples(present, 12)}.")
    features = features[features["kind"] == kind]
    counts = matrix.tocsr()[features.index.to_numpy()].T.tocsr()
    if np.mean(np.diff(counts.indptr) == 0) > 0.1:
        notes.warning(f"Many barcodes of {path} have no counts. Use Cell Ranger's filtered matrix, not its raw one.")
    # A repeated name is numbered as in scanpy, so that a run also reads the h5ad file that scanpy makes of this.
    repeats = features.groupby("name").cumcount()
    genes = features["name"].mask(repeats > 0, features["name"] + "-" + repeats.astype(str))
    return _cells_by_genes(path, counts, genes, {}, barcodes, options)
