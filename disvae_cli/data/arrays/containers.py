"""The arrays inside npy, npz and HDF5 files, read in blocks. Nothing is unpickled, and no link is followed."""

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from disvae_cli.config.errors import DisvaeError
from disvae_cli.data.read_errors import MOST_ITEM_BYTES, MOST_TABLE_BYTES, reading

SUFFIXES = (".npy", ".npz", ".h5", ".hdf5", ".hdf")
BLOCK_BYTES = 16 << 20
LARGEST_BLOCK_BYTES = 384 << 20


@dataclass(frozen=True)
class StoredArray:
    name: str  # for messages
    shape: tuple[int, ...]
    dtype: np.dtype
    blocks: Callable[[], Iterator[np.ndarray]]  # consecutive runs of rows
    attributes: Callable[[], Mapping[str, Any]] = field(default=dict)

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biuf"

    def read(self) -> np.ndarray:
        _check_whole(self.name, self.shape)
        return np.concatenate(list(self.blocks()) or [np.empty(self.shape, self.dtype)])


def as_texts(values: np.ndarray) -> list[str]:
    return [v.decode(errors="backslashreplace") if isinstance(v, bytes) else str(v) for v in values.ravel().tolist()]


def _check_whole(name: str, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > (limit := MOST_TABLE_BYTES // 8):
        raise DisvaeError(f"{name} has {math.prod(shape):,} values, and must be read whole. The limit is {limit:,}.")


def _rows_in(size: int, shape: tuple[int, ...], dtype: np.dtype) -> int:
    return max(1, size // max(1, math.prod(shape[1:]) * dtype.itemsize))


def in_memory(name: str, array: np.ndarray) -> StoredArray:
    def blocks() -> Iterator[np.ndarray]:
        step = _rows_in(BLOCK_BYTES, array.shape, array.dtype)
        return (array[start : start + step] for start in range(0, len(array), step))

    return StoredArray(name, array.shape, array.dtype, blocks)


def stream_rows(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> Iterator[np.ndarray]:
    """Row-major data, from the stream's position on."""
    step = _rows_in(BLOCK_BYTES, shape, dtype)
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    if row_bytes > MOST_ITEM_BYTES:
        raise ValueError("its rows are impossibly large")
    for start in range(0, shape[0], step):
        rows = min(step, shape[0] - start)
        if len(content := stream.read(rows * row_bytes)) < rows * row_bytes:
            raise EOFError("it ends early")
        yield np.frombuffer(content, dtype).reshape(rows, *shape[1:])
    stream.read(1)  # a compressed stream checks its checksum on reaching the end


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """The file's arrays by name. What it is follows from its first bytes, not from its suffix."""
    with reading(path, "an array file"), path.open("rb") as stream:
        magic = stream.read(6)
    if magic == b"\x93NUMPY":
        with reading(path, "an npy file"):
            with path.open("rb") as stream:
                _, _, dtype = _npy_header(stream)
            if dtype.hasobject:
                raise DisvaeError(f"{path} holds pickled objects, which are never loaded. Save an array of numbers.")
            array = np.load(path, mmap_mode="r")
        yield {path.stem: in_memory(str(path), array)}
    elif magic.startswith(b"PK"):
        with reading(path, "an npz file"), zipfile.ZipFile(path) as archive:
            members = [member for member in archive.namelist() if member.endswith(".npy")]
            arrays = {member.removesuffix(".npy"): _npz_array(path, archive, member) for member in members}
        yield arrays
    else:
        import h5py

        from disvae_cli.files.hdf5 import open_hdf5

        if not h5py.is_hdf5(path):
            page = " It looks like a web page: download it again." if magic.lstrip().startswith(b"<") else ""
            raise DisvaeError(f"{path} is not an npy, npz or HDF5 file.{page}")
        with reading(path, "an HDF5 file"):
            file = open_hdf5(path)
        with file:
            yield _hdf5_arrays(path, file)


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def _npz_array(path: Path, archive: zipfile.ZipFile, member: str) -> StoredArray:
    name = f"'{member.removesuffix('.npy')}' in {path}"
    with archive.open(member) as stream:
        shape, column_major, dtype = _npy_header(stream)

    def blocks() -> Iterator[np.ndarray]:
        with reading(path, "an npz file"), zipfile.ZipFile(path) as reopened, reopened.open(member) as stream:
            _npy_header(stream)
            if column_major:
                _check_whole(name, shape)
                yield np.concatenate(list(stream_rows(stream, shape[::-1], dtype))).T
            else:
                yield from stream_rows(stream, shape, dtype)

    # An array of objects is a pickle. As raw bytes it is listed, but never taken for numbers or text.
    return StoredArray(name, shape, np.dtype("V8") if dtype.hasobject else dtype, blocks)


def _hdf5_arrays(path: Path, file: Any) -> dict[str, StoredArray]:
    import h5py

    arrays = {}

    def attributes(dataset: Any) -> dict[str, Any]:
        with reading(path, "an HDF5 file"):
            return dict(dataset.attrs)

    def add(key: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset):
            elsewhere = node.is_virtual or node.external  # even asking a virtual one's shape opens its sources
            shape = () if elsewhere else node.shape or ()
            blocks = partial(_hdf5_blocks, path, node)
            arrays[str(key)] = StoredArray(f"'{key}' in {path}", shape, node.dtype, blocks, partial(attributes, node))

    with reading(path, "an HDF5 file"):
        file.visititems(add)  # visits hard links only
    return arrays


def _hdf5_blocks(path: Path, dataset: Any) -> Iterator[np.ndarray]:
    """Blocks follow the chunks, as each chunk is unpacked whole for any part of it."""
    with reading(path, "an HDF5 file"):
        shape, chunks = dataset.shape, dataset.chunks or (1, *dataset.shape[1:])
        if math.prod(chunks) * dataset.dtype.itemsize > MOST_ITEM_BYTES:
            raise DisvaeError(f"{path} has chunks of over {MOST_ITEM_BYTES >> 30} GB. Save it with smaller ones.")
        step = chunks[0] * max(1, _rows_in(BLOCK_BYTES, shape, dataset.dtype) // chunks[0])
        step = min(step, _rows_in(LARGEST_BLOCK_BYTES, shape, dataset.dtype))
        # HDF5 is slow to scatter tall, narrow chunks, such as Shapes3D's 15000 x 4 x 4 x 1. NumPy does it faster.
        by_chunk = len(shape) == 4 and chunks[0] >= 256 and chunks[1:] != shape[1:]
        for start in range(0, shape[0], step):
            stop = min(start + step, shape[0])
            if not by_chunk:
                yield dataset[start:stop]
                continue
            block = np.empty((stop - start, *shape[1:]), dataset.dtype)
            for rows, *within in dataset.iter_chunks((slice(start, stop), *(slice(0, side) for side in shape[1:]))):
                block[(slice(rows.start - start, rows.stop - start), *within)] = dataset[(rows, *within)]
            yield block
