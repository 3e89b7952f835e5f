"""What a run depends on besides its data and settings."""

from pathlib import Path

import jcnn
from jcnn import files
from jcnn.config import Settings


def stamp(settings: Settings) -> dict[str, object]:
    """Return hashes of the library and of backbones read from folders. Refuse unknown names."""
    named = named_backbones(settings)
    folders = [Path(name).expanduser() for name in named]
    return {
        "version": jcnn.__version__,
        "source": files.hash_folder(Path(jcnn.__file__).parent, (".py", ".html")),
        "backbones": [files.hash_folder(folder) for folder in folders if folder.is_dir()],
    }


def named_backbones(settings: Settings) -> list[str]:
    """Return the backbones that are not `auto`, having checked that each exists."""
    names = {settings.model.backbone, settings.model.mask_backbone} - {"auto"}
    if names:
        from jcnn.models.backbones import architecture_of  # Imports torch, so only on need.

        for name in names:
            architecture_of(name)
    return sorted(names)
