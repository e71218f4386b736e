"""The benchmarks that have formats of their own: MNIST and Fashion-MNIST, SmallNORB, Cars3D and CelebA."""

import gzip
import math
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from disvae_cli.config.errors import DisvaeError
from disvae_cli.data.arrays.containers import StoredArray, stream_rows
from disvae_cli.data.drawn.built_in import grid_factors
from disvae_cli.data.images.convert import ImageSource, array_source
from disvae_cli.data.images.resizing import USUAL_SIDE
from disvae_cli.data.labels import CELEBA_ATTRIBUTES
from disvae_cli.data.read_errors import reading
from disvae_cli.records.factors import Factor, Factors

IDX_IMAGES = re.compile(r".*images[-.]idx3-ubyte(\.gz)?")
NORB_IMAGES = re.compile(r"smallnorb-.*-dat\.mat(\.gz)?")
NORB_TYPES = {0x1E3D4C55: "u1", 0x1E3D4C54: "<i4"}
NORB_FACTORS = ("category", "elevation", "azimuth", "lighting")
CAR_SHAPE = (128, 128, 3, 24, 4)  # height, width, channel, azimuth, elevation
CELEBA_FOLDER = "img_align_celeba"

Header = Callable[[IO[bytes]], tuple[tuple[int, ...], np.dtype]]


def official_source(path: Path) -> ImageSource | None:
    """`path` is a benchmark's folder, or one of its image files."""
    if not path.is_dir():
        if IDX_IMAGES.fullmatch(path.name):
            return _mnist(path, path)
        return _norb(path, [path]) if NORB_IMAGES.fullmatch(path.name) else None
    named = [path] if IDX_IMAGES.fullmatch(path.name) else sorted(path.glob("*train-images*"))
    if found := [file for file in map(_unwrapped, named) if IDX_IMAGES.fullmatch(file.name) and file.is_file()]:
        return _mnist(path, found[0])
    splits = {
        file.name.removesuffix(".gz"): file for file in path.glob("smallnorb-*") if NORB_IMAGES.fullmatch(file.name)
    }
    if splits:
        return _norb(path, [splits[name] for name in sorted(splits, reverse=True)])  # training, then testing
    for folder in (path, path / "cars", path / "data" / "cars"):
        if (folder / "list.txt").is_file() and any(folder.glob("car_*_mesh.mat")):
            return _cars(path, folder)
    return None


def _unwrapped(path: Path) -> Path:
    """Some archivers unpack each file into a folder of its own name."""
    return next(iter(sorted(path.glob("*-ubyte*"))), path)


def find_celeba(path: Path) -> tuple[Path, Path] | None:
    """The folder of pictures and the attribute list, given that folder or the one above it."""
    pictures = path / CELEBA_FOLDER if (path / CELEBA_FOLDER).is_dir() else path
    for attributes in (place / CELEBA_ATTRIBUTES for place in (path, path.parent, path.parent / "Anno")):
        if attributes.is_file() and (pictures.name == CELEBA_FOLDER or attributes.parent == path):
            return pictures, attributes
    return None


def _binary_array(path: Path, kind: str, header: Header) -> StoredArray:
    def opened() -> IO[bytes]:
        return gzip.open(path) if path.suffix == ".gz" else path.open("rb")  # type: ignore[return-value]

    def blocks() -> Iterator[np.ndarray]:
        with reading(path, kind), opened() as stream:
            yield from stream_rows(stream, *header(stream))

    with reading(path, kind), opened() as stream:
        shape, dtype = header(stream)
    return StoredArray(str(path), shape, dtype, blocks)


def _idx_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    magic = stream.read(4)
    if magic not in (b"\0\0\x08\x01", b"\0\0\x08\x03"):
        raise ValueError("it does not start as one")
    return struct.unpack(f">{magic[3]}I", stream.read(4 * magic[3])), np.dtype("u1")


def _norb_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    magic, rank = struct.unpack("<2I", stream.read(8))
    if magic not in NORB_TYPES or not 1 <= rank <= 4:
        raise ValueError("it does not start as one")
    sizes = struct.unpack(f"<{max(3, rank)}I", stream.read(4 * max(3, rank)))
    return sizes[:rank], np.dtype(NORB_TYPES[magic])


def _expect(array: StoredArray, *shape: int | None) -> StoredArray:
    if len(array.shape) != len(shape) or any(
        size < 1 or wanted not in (None, size) for size, wanted in zip(array.shape, shape, strict=True)
    ):
        expected = " x ".join("any" if size is None else str(size) for size in shape)
        raise DisvaeError(f"{array.name} has the shape {array.shape}, where {expected} was expected.")
    return array


def _mnist(path: Path, file: Path) -> ImageSource:
    images = _expect(_binary_array(file, "an IDX file", _idx_header), None, None, None)
    source = array_source(path, (*images.shape, 1), lambda: (block[..., None] for block in images.blocks()), [file])
    outer = file.parent if IDX_IMAGES.fullmatch(file.parent.name) else file
    named = [one.with_name(re.sub(r"images([-.])idx3", r"labels\1idx1", one.name)) for one in (file, outer)]
    label_file = next((one for one in map(_unwrapped, named) if one.is_file()), None)
    if label_file is None:
        return source
    labels = _expect(_binary_array(label_file, "an IDX file", _idx_header), source.count).read()
    return replace(source, factors=Factors.from_columns([(Factor("class"), labels)]))


def _norb(path: Path, files: list[Path]) -> ImageSource:
    """The first camera of each stereo pair. As in disentanglement_lib, the instance is not a factor."""

    def part(file: Path, name: str) -> StoredArray:
        return _binary_array(file.with_name(file.name.replace("-dat.", f"-{name}.")), "a NORB file", _norb_header)

    splits, labels = [], []
    for file in files:
        splits.append(_expect(part(file, "dat"), None, 2, 96, 96))
        count = splits[-1].shape[0]
        category = _expect(part(file, "cat"), count).read()
        info = _expect(part(file, "info"), count, 4).read()
        labels.append(np.column_stack([category, info[:, 1], info[:, 2] // 2, info[:, 3]]))
    values = np.concatenate(labels).astype(np.int64)

    def blocks() -> Iterator[np.ndarray]:
        return (block[:, 0, :, :, None] for split in splits for block in split.blocks())

    source = array_source(path, (len(values), 96, 96, 1), blocks, files, USUAL_SIDE)
    return replace(source, factors=Factors(values, tuple(map(Factor, NORB_FACTORS))))


def _cars(path: Path, folder: Path) -> ImageSource:
    """The cars are numbered in the order of list.txt."""
    with reading(folder / "list.txt", "a list of cars"):
        files = [folder / f"{Path(name).name}.mat" for name in (folder / "list.txt").read_text("utf-8").split()]

    def blocks() -> Iterator[np.ndarray]:
        from scipy.io import loadmat, whosmat

        for file in files:
            with reading(file, "a Cars3D file"), file.open("rb") as stream:
                if ("im", CAR_SHAPE) not in [entry[:2] for entry in whosmat(stream)]:
                    raise ValueError(f"it has no array 'im' of the shape {CAR_SHAPE}")
                views = loadmat(stream, variable_names=["im"])["im"]
            yield views.transpose(4, 3, 0, 1, 2).reshape(-1, *CAR_SHAPE[:3])

    grid = (len(files), CAR_SHAPE[4], CAR_SHAPE[3])
    source = array_source(path, (math.prod(grid), *CAR_SHAPE[:3]), blocks, files, USUAL_SIDE)
    return replace(source, factors=grid_factors(tuple(map(Factor, ("object", "elevation", "azimuth"))), grid))
