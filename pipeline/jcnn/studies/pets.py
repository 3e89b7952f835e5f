"""Oxford-IIIT Pet (Parkhi et al. 2012) as cats against dogs, from its makers or from a copy."""

import csv
import shutil
from collections.abc import Mapping
from pathlib import Path

from jcnn import files
from jcnn.errors import DataError

MD5 = {
    "images.tar.gz": "5c4f3ee8e5d25df40f4fd59a7f44e54c",
    "annotations.tar.gz": "95a8c909bbe2e81eed6a22bccdf3f68f",
}
PARTS = {"images": "[!.]*.jpg", "annotations/trimaps": "[!.]*.png"}


def fetch_pets(source: str, out: Path, cache: Path, checksums: Mapping[str, str] = MD5) -> None:
    """Write `images/`, `annotations/trimaps/` and `labels.csv`.

    Args:
        source: The URL of the folder with the two archives, or a folder that holds them or
            their contents.
    """
    copy = Path(source).expanduser()
    if copy.resolve().is_relative_to(out.resolve()):
        raise DataError(
            f"study.pets is {source}, which this stage writes. Keep your copy elsewhere."
        )
    with files.atomic(out) as draft:
        if not (copy / "images").is_dir():
            url = source if "://" in source else copy.resolve().as_uri()
            copy = draft.with_name("unpacked")
            for name, md5 in checksums.items():
                _unpack(f"{url.rstrip('/')}/{name}", md5, cache / "downloads", copy)
        for part, pattern in PARTS.items():
            (draft / part).mkdir(parents=True)
            if not (paths := sorted((copy / part).glob(pattern))):
                raise DataError(
                    f"{source} has nothing in {part}/. Point study.pets at a whole copy."
                )
            for path in paths:
                shutil.copyfile(path, draft / part / path.name)
        names = sorted(path.name for path in (draft / "images").iterdir())
        with (draft / "labels.csv").open("w", encoding="utf-8", newline="") as file:
            # The makers give cats' breeds a capital letter.
            rows = [(name, "cat" if name[0].isupper() else "dog") for name in names]
            csv.writer(file).writerows([("image", "label"), *rows])


def _unpack(url: str, md5: str, downloads: Path, folder: Path) -> None:
    from torch.hub import download_url_to_file
    from torchvision.datasets.utils import check_integrity

    archive = downloads / url.rpartition("/")[2]
    if not check_integrity(archive, md5):
        downloads.mkdir(parents=True, exist_ok=True)
        try:
            download_url_to_file(url, str(archive))
        except OSError as error:
            raise DataError(
                f"{url} cannot be fetched: {error}. Try again, or point study.pets at a copy."
            ) from None
        if not check_integrity(archive, md5):
            archive.unlink()
            raise DataError(f"{url} is not the published file: its checksum differs. Try again.")
    shutil.unpack_archive(archive, folder, filter="data")
