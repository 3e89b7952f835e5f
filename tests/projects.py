"""Run commands and servers in a project, as a user would."""

import os
import re
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress


class Project:
    def __init__(self, folder, environment):
        self.folder, self.environment = folder, environment

    def run(self, *command, fails=False, **variables):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert bool(done.returncode) == fails, done.stdout
        assert "Traceback" not in done.stdout, done.stdout
        return done.stdout

    def stages_run(self, *command):
        return re.findall(r"Running stage '(\w+)'", self.run(*command))

    def runs(self, uri=None):
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        import mlflow

        client = mlflow.MlflowClient(uri or f"sqlite:///{self.folder / 'mlflow.db'}")
        experiment = client.get_experiment_by_name("jcnn").experiment_id
        return client.search_runs([experiment], order_by=["start_time"])

    @contextmanager
    def serving(self, *command):
        port = free_port()
        arguments = [*command, "--port", str(port)]
        server = subprocess.Popen(arguments, cwd=self.folder, env=self.environment, process_group=0)
        try:
            for _ in range(120):
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, 9)
            server.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
