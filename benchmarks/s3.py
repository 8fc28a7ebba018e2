"""An S3 server on loopback: MinIO if it is on the path, or else moto's."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from urllib.request import urlopen

from processes import wait_for

_KEY, _SECRET = "testing", "testing-only"


def use_dummy_keys():
    """Nothing may reach a cloud: no real keys, no configuration, and no metadata look-ups."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "CPL_AWS_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID=_KEY,
        AWS_SECRET_ACCESS_KEY=_SECRET,
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def s3_server(folder):
    """Gives its URL."""
    address = f"127.0.0.1:{free_port()}"
    if not shutil.which("minio"):
        from moto.server import ThreadedMotoServer

        (server := ThreadedMotoServer(*address.split(":"), verbose=False)).start()
        yield f"http://{address}"
        server.stop()
        return

    def ready():
        with suppress(OSError), urlopen(f"http://{address}/minio/health/cluster"):
            return True

    settings = {
        "ROOT_USER": _KEY,
        "ROOT_PASSWORD": _SECRET,
        "UPDATE": "off",
        "BROWSER": "off",
        "CALLHOME_ENABLE": "off",
    }
    env = os.environ | {f"MINIO_{name}": value for name, value in settings.items()} | {"HOME": str(folder)}
    with subprocess.Popen(
        ["minio", "server", "--quiet", "--address", address, f"{folder}/data"],
        env=env,
        stdout=subprocess.DEVNULL,
    ) as server:
        try:
            wait_for(ready)
            yield f"http://{address}"
        finally:
            server.kill()
