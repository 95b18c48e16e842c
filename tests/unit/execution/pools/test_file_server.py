"""The coordinator's file server and its client."""

import os
import socket
import ssl
import subprocess
import threading
import tracemalloc
from contextlib import suppress
from dataclasses import replace

import pytest

from hepmill.config.site import LOOPBACK_ADDRESS
from hepmill.execution.pools.transfer import (
    PAYLOAD_NAME,
    CardsRequest,
    FileClient,
    FileRequest,
    RejectedError,
    UploadRequest,
    write_files,
)
from hepmill.store.hashing import hash_file
from tests.helpers.clusters import wait_until
from tests.helpers.stand_in_stages import create_task, write_parts
from tests.helpers.tasks import run_in_process

MEBIBYTE = 1 << 20


def test_corrupt_upload_is_not_published(server, tmp_path):
    task = create_task(write_parts)
    directory = run_in_process(task, server.store).directory.rename(tmp_path / "artifact")
    (directory / "a").write_text("part x")
    with pytest.raises(RejectedError, match="manifest"):
        server.client.upload(task.key, directory)
    assert not server.store.list_keys()
    assert not server.store.list_attempts()


def test_interrupted_upload_leaves_no_attempt(server, user_file):
    with server.client._open_stream(UploadRequest("ab")) as stream:
        write_files(stream, {"file": user_file})
        stream.flush()
        wait_until(server.store.list_attempts, timeout_seconds=10)
    wait_until(lambda: not server.store.list_attempts(), timeout_seconds=10)
    assert not server.store.list_keys()


def test_large_download_uses_bounded_memory(server, tmp_path):
    path = tmp_path / "image.sif"
    path.write_bytes(os.urandom(MEBIBYTE) * 40)
    server.external_paths.add(str(path))
    tracemalloc.start()
    server.client.download(FileRequest(str(path)), tmp_path / "copy")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert hash_file(tmp_path / "copy" / PAYLOAD_NAME) == hash_file(path)
    assert peak_bytes < 5 * MEBIBYTE


def test_server_rejects_unregistered_path(server, user_file, tmp_path):
    with pytest.raises(RejectedError, match="not an input"):
        server.client.download(FileRequest(str(user_file)), tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_server_rejects_client_with_wrong_key(server, user_file, tmp_path):
    server.external_paths.add(str(user_file))
    request = FileRequest(str(user_file))
    with pytest.raises(ssl.SSLError):
        replace(server.client, key=bytes(32)).download(request, tmp_path / "copy")
    server.client.download(request, tmp_path / "copy")
    assert (tmp_path / "copy" / PAYLOAD_NAME).read_text() == "content"


def test_client_rejects_server_with_certificate_and_no_key(tmp_path):
    pem_path = tmp_path / "server.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"]
    command += ["-keyout", pem_path, "-out", pem_path]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem_path)

    def accept_connection():
        with suppress(OSError):
            connection, _ = listener.accept()
            context.wrap_socket(connection, server_side=True).close()

    with socket.create_server((LOOPBACK_ADDRESS, 0)) as listener:
        threading.Thread(target=accept_connection, daemon=True).start()
        client = FileClient(*listener.getsockname(), connect_timeout_seconds=10, key=bytes(32))
        with pytest.raises(ssl.SSLCertVerificationError):
            client.download(CardsRequest([]), tmp_path)
