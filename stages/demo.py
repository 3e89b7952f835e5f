"""DVC stage: draw the demo's images, masks and labels."""

from jcnn import errors, layout
from jcnn.data.demo import write_demo


def main() -> None:
    write_demo(layout.DEMO)


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
