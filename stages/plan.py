"""DVC stage: resolve every `auto` once, say why, and say what the run will cost."""

from jcnn import config, errors, layout
from jcnn.data.dataset import Dataset
from jcnn.planning import cost
from jcnn.planning.make import make_plan


def main() -> None:
    dataset = Dataset(layout.DATASET, layout.cache())
    plan = make_plan(config.load(layout.PARAMS), dataset)
    print(*plan.choices, sep="\n")
    cost.announce(plan, dataset)
    plan.save(layout.PLAN)


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
