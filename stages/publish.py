"""DVC stage: log the run to MLflow. The only stage that must reach the store."""

from jcnn import config, errors, layout
from jcnn.tracking.publish import publish


def main() -> None:
    name, is_new = publish(config.load(layout.PARAMS), layout.home())
    print(f"{'Logged' if is_new else 'Already logged'} as MLflow run {name}; `jcnn ui` shows it.")


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
