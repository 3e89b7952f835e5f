"""The MLflow UI on a project's runs."""

import os
import signal
import socket
import subprocess
import sys
import time
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread
from urllib.request import urlopen

from jcnn.config import Settings
from jcnn.errors import JcnnError
from jcnn.tracking import publish, store

HOST = "127.0.0.1"


def serve(settings: Settings, home: Path, port: int, *, browser: bool) -> None:
    """Serve the UI on loopback until it is stopped, unless the runs are on a server already."""
    if (server := store.server_of(settings) or "").startswith("http"):
        print(f"This project's runs are at {store.without_password(server)}")
        return
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise JcnnError(f"Port {port} cannot be used ({cause}). Try another --port.") from None
    with store.connect(settings, home) as client:
        experiment = publish.experiment_id(client, settings, home)
    # Any other address of the experiment leads to MLflow's empty page for traces.
    page = f"http://{HOST}:{port}/#/experiments/{experiment}/runs?workflowType=machine_learning"
    print(f"Starting MLflow. The runs will be at {page} (Ctrl+C stops it).", flush=True)
    uri = store.tracking_uri(settings, home)
    command = [sys.executable, "-m", "mlflow", "ui", "--backend-store-uri", uri]
    command += ["--host", HOST, "--port", str(port), "--workers", "1"]
    if browser:
        Thread(target=_open_when_up, args=[page], daemon=True).start()
    with subprocess.Popen(command, cwd=home) as process, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        if process.wait() > 0:
            raise JcnnError("MLflow stopped. Its log above says why.")


def _open_when_up(page: str) -> None:
    while True:
        with suppress(OSError), urlopen(page):
            webbrowser.open(page)
            return
        time.sleep(0.5)
