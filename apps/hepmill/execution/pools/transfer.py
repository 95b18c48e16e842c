"""The wire protocol between the coordinator's file server and a node with no shared file system.

A connection is TLS 1.3, authenticated in both directions by a pre-shared key. The client sends a
request as a line of JSON. The files follow in either direction as a tar stream, and an upload is
ended by another line. The server's last line is its response.
"""

import json
import socket
import ssl
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from hepmill.errors import HepmillError

CLIENT_TIMEOUT_SECONDS = 1800  # includes the wait for a free server thread
PAYLOAD_NAME = "payload"  # of a downloaded file or artifact in the tar stream


class RejectedError(HepmillError):
    """The server could not fulfil a request, so repeating it would not help."""


@dataclass(frozen=True)
class CardsRequest:
    """Download the cards with these `digests`, each under its digest."""

    digests: list[str]


@dataclass(frozen=True)
class ArtifactRequest:
    """Download the artifact `key`; only its manifest and `file_name`, if it has such a file."""

    key: str
    file_name: str | None = None


@dataclass(frozen=True)
class FileRequest:
    """Download `path`, which is outside the store and must still have `signature`, if given."""

    path: str
    signature: list[int] | None = None


@dataclass(frozen=True)
class UploadRequest:
    """Upload the artifact or the failed attempt of the task `key`."""

    key: str


@dataclass(frozen=True)
class Response:
    """The outcome of a request: an `error` message, or the `path` at which an upload is stored."""

    error: str | None = None
    path: str = ""


type DownloadRequest = CardsRequest | ArtifactRequest | FileRequest
type Request = DownloadRequest | UploadRequest
REQUEST_TYPES = {
    request_type.__name__: request_type
    for request_type in (CardsRequest, ArtifactRequest, FileRequest, UploadRequest)
}


def create_tls_context(key: bytes, *, is_server: bool) -> ssl.SSLContext:
    """Return a context that completes a handshake only with a peer that has `key`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    if is_server:
        context.num_tickets = 0
        context.set_psk_server_callback(lambda identity: key)
    else:
        # Certificates stay required and no authority is loaded, so none can replace the key.
        context.check_hostname = False
        context.set_psk_client_callback(lambda hint: ("hepmill", key))
    return context


def _write_line(stream: BufferedIOBase, value: object) -> None:
    stream.write(json.dumps(value).encode() + b"\n")
    stream.flush()


def _read_line(stream: BufferedIOBase) -> Any:
    """Read a line of JSON, skipping the padding of a tar stream before it."""
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise ConnectionError("the connection was closed during the transfer")
    return json.loads(line.lstrip(b"\0"))


def read_request(stream: BufferedIOBase) -> Request:
    """Read the request that opens `stream`."""
    message = _read_line(stream)
    return REQUEST_TYPES[message["type"]](**message["fields"])


def write_response(stream: BufferedIOBase, response: Response) -> None:
    """Write `response`, the last line of `stream`."""
    _write_line(stream, asdict(response))


def _read_response(stream: BufferedIOBase) -> Response:
    response = Response(**_read_line(stream))
    if response.error is not None:
        raise RejectedError(response.error)
    return response


def write_files(stream: BufferedIOBase, paths: Mapping[str, Path]) -> None:
    """Write each file or directory of `paths` to `stream` under its key, in constant memory."""
    with tarfile.open(fileobj=stream, mode="w|") as archive:
        for name, path in paths.items():
            archive.add(path, name)


def _read_files(stream: BufferedIOBase, directory: Path) -> None:
    """Extract the output of `write_files` into `directory`, and nowhere outside it."""
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        archive.extractall(directory, filter="data")


def read_upload(stream: BufferedIOBase, directory: Path) -> None:
    """Extract an upload from `stream` into `directory`; raise an OSError if it is truncated."""
    _read_files(stream, directory)
    _read_line(stream)


@dataclass(frozen=True)
class FileClient:
    """A client of the file server. It reaches a node as a task's argument, encrypted by Parsl."""

    address: str
    port: int
    connect_timeout_seconds: float
    key: bytes = field(repr=False)

    @contextmanager
    def _open_stream(self, request: Request) -> Iterator[BufferedIOBase]:
        context = create_tls_context(self.key, is_server=False)
        endpoint = (self.address, self.port)
        with socket.create_connection(endpoint, self.connect_timeout_seconds) as connection:
            connection.settimeout(CLIENT_TIMEOUT_SECONDS)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with (
                context.wrap_socket(connection) as tls_socket,
                tls_socket.makefile("rwb") as stream,
            ):
                _write_line(stream, {"type": type(request).__name__, "fields": asdict(request)})
                yield stream

    def download(self, request: DownloadRequest, directory: Path) -> None:
        """Extract the files that `request` names into `directory`."""
        with self._open_stream(request) as stream:
            _read_files(stream, directory)
            _read_response(stream)

    def upload(self, key: str, directory: Path) -> Path:
        """Send `directory`, the artifact or failed attempt of `key`; return its server path."""
        with self._open_stream(UploadRequest(key)) as stream:
            write_files(stream, {path.name: path for path in directory.iterdir()})
            _write_line(stream, {})
            return Path(_read_response(stream).path)
