"""DVC stage: run a study. The arguments are its name, then presets and KEY=VALUE changes."""

import sys

from jcnn import errors
from jcnn.data.parallel import end_with_parent
from jcnn.studies.definition import load_study
from jcnn.studies.run import run_study


def main() -> None:
    end_with_parent()
    run_study(load_study(sys.argv[1], sys.argv[2:]))


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
