"""DVC stage: resolve every `auto` once, and say why."""

from jcnn import config, errors, layout
from jcnn.data.dataset import Dataset
from jcnn.planning.make import make_plan


def main() -> None:
    plan = make_plan(config.load(layout.PARAMS), Dataset(layout.DATASET, layout.cache()))
    plan.save(layout.PLAN)
    print(*plan.choices, sep="\n")


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
