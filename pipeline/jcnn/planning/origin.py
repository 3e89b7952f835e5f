"""Hashes of the code and weights that a step runs, so that only a change to those repeats it."""

import ast
from functools import cache
from pathlib import Path

import jcnn
from jcnn import files
from jcnn.data.dataset import Dataset
from jcnn.plan import Origin
from jcnn.versions import library_versions

PACKAGE = Path(jcnn.__file__).parent
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)


def origin_of(module: str, dataset: Dataset, backbones: set[str]) -> Origin:
    """Return the origin of a step whose work begins in `module`."""
    folders = {name: Path(name).expanduser() for name in sorted(backbones)}
    return Origin(
        data=dataset.rows_hash,
        code=code_hash(module),
        libraries=library_versions(),
        weights={name: _weights_hash(path) for name, path in folders.items() if path.is_dir()},
    )


def code_hash(module: str) -> str:
    """Hash a module and all of jcnn that it imports, less comments and docstrings."""
    hashes, waiting = {}, {module}
    while waiting:
        hashes[name], imported = _read(name := waiting.pop())
        waiting |= imported - hashes.keys()
    return files.hash_value(hashes)


_weights_hash = cache(files.hash_folder)


@cache
def _read(module: str) -> tuple[str, set[str]]:
    tree, imported = ast.parse(_path(module).read_bytes()), set()
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("jcnn"):
            imported |= {str(node.module), *(f"{node.module}.{one.name}" for one in node.names)}
    # Unlike the tree's dump, its source is the same in every version of Python.
    return files.hash_value(ast.unparse(tree)), {n for n in imported if _path(n).is_file()}


def _path(module: str) -> Path:
    return PACKAGE.parent / f"{module.replace('.', '/')}.py"
