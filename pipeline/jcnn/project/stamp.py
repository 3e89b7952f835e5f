"""What a run depends on besides its data and settings."""

from pathlib import Path

import jcnn
from jcnn import files, layout
from jcnn.config import Settings
from jcnn.versions import library_versions


def stamp(settings: Settings) -> dict[str, object]:
    """Return what is installed, and the hashes of backbone folders. Refuse unknown names."""
    named = named_backbones(settings)
    # Checking a name imports torch, which a run with nothing to do should not wait for.
    if named and not (checked := layout.cache() / "backbones" / files.hash_value(named)).exists():
        check_backbones(settings)
        files.write_json(checked, named)
    folders = [Path(name).expanduser() for name in named]
    return {
        "version": jcnn.__version__,
        "source": files.hash_folder(Path(jcnn.__file__).parent, (".py", ".html")),
        "libraries": library_versions(),
        "backbones": [files.hash_folder(folder) for folder in folders if folder.is_dir()],
    }


def named_backbones(settings: Settings) -> list[str]:
    return sorted({settings.model.backbone, settings.model.mask_backbone} - {"auto"})


def check_backbones(settings: Settings) -> None:
    for name in named_backbones(settings):
        from jcnn.models.backbones import architecture_of

        architecture_of(name)
