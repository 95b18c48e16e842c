"""The coordinator's side of file staging: it serves tasks' inputs and publishes their outputs."""

import random
import re
import secrets
import shutil
import socket
import tarfile
import threading
import time
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path

from hepmill.config.site import Site
from hepmill.errors import HepmillError
from hepmill.execution.pools import transfer
from hepmill.execution.pools.network import find_free_ports
from hepmill.execution.pools.transfer import (
    PAYLOAD_NAME,
    ArtifactRequest,
    CardsRequest,
    DownloadRequest,
    FileRequest,
    Response,
    UploadRequest,
)
from hepmill.execution.task_file import ExternalFile
from hepmill.execution.task_runner import format_error
from hepmill.store.artifact import Artifact
from hepmill.store.filenames import MANIFEST_FILE
from hepmill.store.store import Store

THREAD_COUNT = 64
KEY_BYTES = 32
HANDSHAKE_TIMEOUT_SECONDS = 20
IDLE_TIMEOUT_SECONDS = 300
ERROR_DELAY_SECONDS = 0.05


class FileServer:
    """Listens at `address` on one of `site.ports`, and serves only `store` and `external_paths`."""

    def __init__(self, site: Site, address: str, store: Store) -> None:
        self.store = store
        self.external_paths: set[str] = set()
        key = secrets.token_bytes(KEY_BYTES)
        self._context = transfer.create_tls_context(key, is_server=True)
        port = random.choice(find_free_ports(site, address))
        self._listener = socket.create_server((address, port), backlog=socket.SOMAXCONN)
        self._is_closed = False
        self.client = transfer.FileClient(address, port, site.connect_timeout_seconds, key)
        for _ in range(THREAD_COUNT):
            threading.Thread(target=self._accept_connections, daemon=True).start()

    def close(self) -> None:
        """Stop accepting connections."""
        self._is_closed = True
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # wakes the threads in accept()
        self._listener.close()

    def _accept_connections(self) -> None:
        while not self._is_closed:
            try:
                connection, _ = self._listener.accept()
                with connection:
                    self._serve_connection(connection)
            except OSError, ValueError, KeyError, TypeError, tarfile.TarError:
                # The node reports the failure. Pause, since accept() may be out of descriptors.
                time.sleep(ERROR_DELAY_SECONDS)

    def _serve_connection(self, connection: socket.socket) -> None:
        connection.settimeout(HANDSHAKE_TIMEOUT_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            self._context.wrap_socket(connection, server_side=True) as tls_socket,
            tls_socket.makefile("rwb") as stream,
        ):
            tls_socket.settimeout(IDLE_TIMEOUT_SECONDS)
            request = transfer.read_request(stream)
            if isinstance(request, UploadRequest):
                response = self._receive_output(request, stream)
            else:
                response = self._send_input(request, stream)
            transfer.write_response(stream, response)

    def _send_input(self, request: DownloadRequest, stream: BufferedIOBase) -> Response:
        try:
            paths = self._locate_input(request)
            paths = {name: path.resolve(strict=True) for name, path in paths.items()}
        except (HepmillError, OSError) as error:
            transfer.write_files(stream, {})
            return Response(error=format_error(error))
        transfer.write_files(stream, paths)
        if isinstance(request, FileRequest):
            try:  # after the transfer, to detect an edit during it too
                ExternalFile(request.path, request.signature).require_unchanged()
            except HepmillError as error:
                return Response(error=str(error))
        return Response()

    def _locate_input(self, request: DownloadRequest) -> dict[str, Path]:
        """Return the paths that `request` asks for, by their names in the tar stream."""
        match request:
            case CardsRequest(digests):
                return {
                    digest: self.store.get_card_path(_require_hex(digest)) for digest in digests
                }
            case ArtifactRequest(key, file_name):
                artifact = self.store.get_artifact(_require_hex(key))
                if file_name and file_name in artifact.files:
                    names = (MANIFEST_FILE, file_name)
                    return {f"{PAYLOAD_NAME}/{name}": artifact.directory / name for name in names}
                return {PAYLOAD_NAME: artifact.directory}
            case FileRequest(path):
                if path not in self.external_paths:
                    raise HepmillError(f"{path} is not an input of any submitted task.")
                return {PAYLOAD_NAME: Path(path)}

    def _receive_output(self, request: UploadRequest, stream: BufferedIOBase) -> Response:
        """Publish a finished task, or keep a failed attempt with its log."""
        key = _require_hex(request.key)
        attempt_directory = self.store.create_attempt(key)
        try:
            transfer.read_upload(stream, attempt_directory)
            if not (attempt_directory / MANIFEST_FILE).exists():
                return Response(path=str(attempt_directory))
            artifact: Artifact[object] = Artifact(attempt_directory)
            if not artifact.is_intact(rehash=True) or artifact.manifest["key"] != key:
                raise HepmillError("its uploaded output does not match its manifest. Run again.")
            (attempt_directory / MANIFEST_FILE).unlink()
            self.store.publish_artifact(attempt_directory, artifact.manifest)
        except (HepmillError, OSError, tarfile.TarError) as error:
            shutil.rmtree(attempt_directory, ignore_errors=True)
            return Response(error=format_error(error))
        return Response(path=str(self.store.get_artifact(key).directory))


def _require_hex(text: str) -> str:
    if not re.fullmatch("[0-9a-f]+", text):
        raise ValueError(f"{text!r} is not a key or a digest")
    return text
