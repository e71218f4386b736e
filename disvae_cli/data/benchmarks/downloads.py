"""The benchmarks that have a stable address, and how they are downloaded."""

import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from disvae_cli.config.errors import JobError, Progress
from disvae_cli.data.cache import cache_folder
from disvae_cli.files.locks import exclusive


@dataclass(frozen=True)
class Download:
    summary: str
    address: str  # of the folder that holds the files
    files: dict[str, str | None]  # each file's published checksum, where there is one


def _idx_files(*md5: str) -> dict[str, str | None]:
    names = [f"{split}-{part}-ubyte.gz" for split in ("train", "t10k") for part in ("images-idx3", "labels-idx1")]
    return {name: f"md5:{checksum}" for name, checksum in zip(names, md5, strict=True)}


_NORB_TRAINING = "smallnorb-5x46789x9x18x6x2x96x96-training"
_NORB_TESTING = "smallnorb-5x01235x9x18x6x2x96x96-testing"
CARS_ARCHIVE = "nips2015-analogy-data.tar.gz"

DOWNLOADS = {
    "dsprites": Download(
        "737,280 white shapes (Matthey et al., 2017)",
        "https://github.com/deepmind/dsprites-dataset/raw/master/",
        {
            "dsprites_ndarray_co1sh3sc6or40x32y32_64x64.hdf5": (
                "sha256:729fa22e884c9c500e1f17415d580746b4c5894fbbb780a1319bbcfa39a745bb"
            )
        },
    ),
    "shapes3d": Download(
        "480,000 rendered rooms (Burgess and Kim, 2018)",
        "https://storage.googleapis.com/3d-shapes/",
        {"3dshapes.h5": "sha256:0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785"},
    ),
    # MPI3D's published checksums are of files at an earlier address.
    **{
        f"mpi3d-{variant}": Download(
            "1,036,800 robot arms (Gondal et al., 2019)",
            "https://huggingface.co/datasets/waleedgondal/mpi3d/resolve/main/",
            {f"mpi3d_{variant}.npz": None},
        )
        for variant in ("toy", "realistic", "real")
    },
    "cars3d": Download(
        "17,568 views of cars (Reed et al., 2015)",
        "http://www.scottreed.info/files/",
        {CARS_ARCHIVE: "md5:4e866a7919c1beedf53964e6f7a23686"},
    ),
    "smallnorb": Download(
        "48,600 photographs of toys (LeCun et al., 2004)",
        "https://cs.nyu.edu/~ylclab/data/norb-v1.0-small/",
        {
            f"{_NORB_TRAINING}-dat.mat.gz": "md5:66054832f9accfe74a0f4c36a75bc0a2",
            f"{_NORB_TRAINING}-cat.mat.gz": "md5:23c8b86101fbf0904a000b43d3ed2fd9",
            f"{_NORB_TRAINING}-info.mat.gz": "md5:51dee1210a742582ff607dfd94e332e3",
            f"{_NORB_TESTING}-dat.mat.gz": "md5:e4ad715691ed5a3a5f138751a4ceb071",
            f"{_NORB_TESTING}-cat.mat.gz": "md5:5aa791cd7e6016cf957ce9bdb93b8603",
            f"{_NORB_TESTING}-info.mat.gz": "md5:a9454f3864d7fd4bb3ea7fc3eb84924e",
        },
    ),
    "mnist": Download(
        "60,000 digits (LeCun et al., 1998)",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        _idx_files(
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": Download(
        "60,000 garments (Xiao et al., 2017)",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        _idx_files(
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
}


def _folder(name: str) -> Path:
    return cache_folder().absolute() / "downloads" / name


def downloaded(name: str) -> Path | None:
    """What `--data NAME` stands for, once all of it is there."""
    folder, files = _folder(name), list(DOWNLOADS[name].files)
    if not all((folder / file).is_file() for file in files):
        return None
    if files == [CARS_ARCHIVE]:
        return folder / "cars" if (folder / "cars").is_dir() else None
    return folder / files[0] if len(files) == 1 else folder


class _Meter:
    """The progress bar that pooch expects, counting in kB."""

    def __init__(self, progress: Progress) -> None:
        self.progress, self.done, self.total = progress, 0, 0

    def update(self, count: int) -> None:
        self.done += count
        if self.progress:
            self.progress(min(self.done, self.total or self.done) // 1000, self.total // 1000)

    def reset(self) -> None:
        self.done = 0

    close = reset


def download(name: str, mirror: str | None, force: bool, progress: Progress) -> Path:
    """Files that are there already, and match their checksum, are kept unless `force` is set."""
    import pooch
    import requests

    pooch.get_logger().setLevel("ERROR")
    entry, folder = DOWNLOADS[name], _folder(name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with exclusive(folder.with_suffix(".lock")):
            for file, checksum in entry.files.items():
                address = f"{(mirror or entry.address).rstrip('/')}/{file}"
                # The old copy stays until the new one is whole.
                target = f"{file}.new" if force else file
                (folder / f"{file}.new").unlink(missing_ok=True)
                downloader = pooch.HTTPDownloader(progressbar=_Meter(progress), chunk_size=1 << 18)
                Path(pooch.retrieve(address, checksum, target, folder, downloader=downloader)).replace(folder / file)
            if CARS_ARCHIVE in entry.files:
                _unpack_cars(folder)
    except requests.RequestException as error:
        response = error.response
        cause = type(error).__name__ if response is None else f"the server answered {response.status_code}"
        raise JobError(
            f"Could not download {address}: {cause}. Try again, or give another source with --mirror."
        ) from None
    except ValueError:
        raise JobError(
            f"{address} does not match its published checksum, and was discarded. Try again later."
        ) from None
    except (OSError, tarfile.TarError) as error:
        raise JobError(f"Could not store {name} in {folder}: {getattr(error, 'strerror', None) or error}.") from None
    return downloaded(name) or folder


def _unpack_cars(folder: Path) -> None:
    """Only the cars are taken from the archive, and only by their base names."""
    scratch = folder / "partial"
    scratch.mkdir(exist_ok=True)
    with tarfile.open(folder / CARS_ARCHIVE) as archive:
        for member in archive:
            name = PurePosixPath(member.name)
            if member.isfile() and name.parent.name == "cars" and (content := archive.extractfile(member)):
                with (scratch / name.name).open("wb") as stream:
                    shutil.copyfileobj(content, stream)
    shutil.rmtree(folder / "cars", ignore_errors=True)
    scratch.replace(folder / "cars")
