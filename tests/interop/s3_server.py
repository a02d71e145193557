"""A SeaweedFS server on loopback. As a program, it runs a command with the remote `test:bucket`.

Usage: s3_server.py SCRATCH_DIR COMMAND...
"""

import json
import os
import random
import socket
import subprocess
import sys
import time
from pathlib import Path

TOOLS = Path(sys.executable).parent
ACCESS_KEY = "test-access"
SECRET_KEY = "test-secret-4f9c"


def is_port_free(port):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
        return True


class S3Server:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.directory.mkdir(exist_ok=True)
        # SeaweedFS also listens on each port + 10000. All are below the ephemeral range.
        self.ports = []
        while len(self.ports) < 4:
            port = random.randrange(12000, 21000)
            if port not in self.ports and is_port_free(port) and is_port_free(port + 10000):
                self.ports.append(port)
        self.process = None
        identities = [
            (ACCESS_KEY, ["Admin", "Read", "List", "Write"]),
            ("reader", ["Read", "List"]),
        ]
        (self.directory / "s3.json").write_text(
            json.dumps(
                {
                    "identities": [
                        {
                            "name": name,
                            "credentials": [{"accessKey": name, "secretKey": SECRET_KEY}],
                            "actions": actions,
                        }
                        for name, actions in identities
                    ]
                }
            )
        )
        (self.directory / "rclone.conf").touch()
        self.environment = {
            "PATH": f"{TOOLS}:{os.environ['PATH']}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RCLONE_CONFIG": str(self.directory / "rclone.conf"),
            "RCLONE_CONFIG_TEST_TYPE": "s3",
            "RCLONE_CONFIG_TEST_PROVIDER": "SeaweedFS",
            "RCLONE_CONFIG_TEST_ENDPOINT": f"http://127.0.0.1:{self.ports[3]}",
            "RCLONE_CONFIG_TEST_ACCESS_KEY_ID": ACCESS_KEY,
            "RCLONE_CONFIG_TEST_SECRET_ACCESS_KEY": SECRET_KEY,
        }

    def __enter__(self):
        try:
            self.start_server()
        except BaseException:
            self.kill_server()
            raise
        return self

    def __exit__(self, *_):
        self.kill_server()

    def start_server(self):
        services = ["master", "volume", "filer", "s3"]
        command = [
            TOOLS / "weed",
            "server",
            f"-dir={self.directory}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.peers=none",
            "-master.volumeSizeLimitMB=256",
            "-volume.max=100",
            "-volume.minFreeSpace=0",
            "-s3",
            "-s3.port.iceberg=0",
            "-s3.config=s3.json",
            *(
                f"-{service}.port={port}"
                for service, port in zip(services, self.ports, strict=True)
            ),
        ]
        with (self.directory / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.directory, stdout=log, stderr=log)
        deadline = time.monotonic() + 90
        flags = ["--retries=1", "--low-level-retries=1"]
        while self.run_rclone(
            "rcat", *flags, "test:bucket/ready", input="x", check=False
        ).returncode:
            assert self.process.poll() is None, (self.directory / "log").read_text()
            assert time.monotonic() < deadline, "the S3 server did not start"
            time.sleep(0.2)

    def kill_server(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def run_rclone(self, *arguments, check=True, **options):
        return subprocess.run(
            [TOOLS / "rclone", *map(str, arguments)],
            env=self.environment,
            capture_output=True,
            text=True,
            check=check,
            **options,
        )


if __name__ == "__main__":
    with S3Server(Path(sys.argv[1]) / "s3") as server:
        sys.exit(subprocess.run(sys.argv[2:], env=server.environment, check=False).returncode)
