"""`python -m jcnn`, which needs nothing on PATH."""

from jcnn.cli.main import run

run()
