"""A real S3 server with TLS on loopback, behind a proxy that holds each request back."""

import contextlib
import json
import multiprocessing
import os
import secrets
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

BUCKET = "benchmark"
_HOST = "127.0.0.1"


def _relay(source: socket.socket, target: socket.socket, delay_s: float) -> None:
    """Without copying, since it shares the cores with the loader."""
    outlet, inlet = os.pipe()
    with contextlib.suppress(OSError):
        while count := os.splice(source.fileno(), inlet, 1 << 20):
            if delay_s and count < 4096:  # A request, and not an upload.
                time.sleep(delay_s)
            while count:
                count -= os.splice(outlet, target.fileno(), count)
        target.shutdown(socket.SHUT_WR)
    os.close(outlet)
    os.close(inlet)


def _proxy(listener: socket.socket, port: int, delay_s: float) -> None:
    while True:
        client = listener.accept()[0]
        server = socket.create_connection((_HOST, port))
        for ends in ((client, server, delay_s), (server, client, 0)):
            ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=_relay, args=ends, daemon=True).start()


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        spares = [stack.enter_context(socket.create_server((_HOST, 0))) for _ in range(count)]
        return [spare.getsockname()[1] for spare in spares]


def self_signed(folder: Path) -> tuple[str, str]:
    """Makes a certificate for loopback, and gives its path and that of its key."""
    certificate, key = str(folder / "certificate.pem"), str(folder / "key.pem")
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=loopback"]
    for extension in (f"subjectAltName=IP:{_HOST}", "basicConstraints=critical,CA:FALSE"):
        command += ["-addext", extension]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


@contextlib.contextmanager
def seaweed(program: Path, folder: Path, delay_s: float) -> Iterator[None]:
    """Points this process's environment at it, and makes BUCKET."""
    import boto3

    key = secrets.token_hex(8)
    secret = secrets.token_hex(16)
    user = {"name": "user", "credentials": [{"accessKey": key, "secretKey": secret}]}
    folder.mkdir()
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    names = [
        f"{n}.port{kind}" for n in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    command = [program, "server", "-s3", f"-dir={folder}", f"-s3.config={folder}/s3.json"]
    command += [f"-ip={_HOST}", f"-ip.bind={_HOST}", "-master.telemetry=false", "-volume.max=64"]
    command += ["-s3.port.iceberg=0", *(f"-{name}={port}" for name, port in ports.items())]
    certificate, private_key = self_signed(folder)
    command += [f"-s3.cert.file={certificate}", f"-s3.key.file={private_key}"]
    listener = socket.create_server((_HOST, 0), backlog=512)
    proxy = multiprocessing.get_context("spawn").Process(
        target=_proxy, args=(listener, ports["s3.port"], delay_s), daemon=True
    )
    os.environ |= {
        "AWS_ENDPOINT_URL": f"https://{_HOST}:{listener.getsockname()[1]}",
        "AWS_CA_BUNDLE": certificate,
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": _HOST,
    }
    with listener, subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=folder) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex((_HOST, ports["s3.port"])) == 0:
                        break
                time.sleep(0.2)
            proxy.start()
            boto3.client("s3", os.environ["AWS_DEFAULT_REGION"]).create_bucket(Bucket=BUCKET)
            yield
        finally:
            server.kill()
            if proxy.is_alive():
                proxy.kill()
