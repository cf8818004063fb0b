"""A file on a server, read by range requests so that a wheel's metadata costs kilobytes."""

import io
import tempfile
from http import HTTPStatus
from typing import IO

from pip._internal.network.session import PipSession
from pip._internal.network.utils import HEADERS, raise_for_status, response_chunks
from pip._vendor.requests import Response

BLOCK_BYTES = 1 << 18


def open_remote(url: str, session: PipSession) -> IO[bytes]:
    """A server that knows no ranges sends the whole file."""
    response = _get(url, session, 0, 0)
    if response.status_code == HTTPStatus.PARTIAL_CONTENT:
        size = int(response.headers["Content-Range"].rpartition("/")[2])
        # Reading it frees the connection for the next request.
        _ = response.content
        return io.BufferedReader(_RangeReader(url, session, size))
    whole = tempfile.TemporaryFile()
    whole.writelines(response_chunks(response))
    return whole


def _get(url: str, session: PipSession, first: int, last: int) -> Response:
    response = session.get(url, headers={**HEADERS, "Range": f"bytes={first}-{last}"}, stream=True)
    raise_for_status(response)
    return response


class _RangeReader(io.RawIOBase):
    def __init__(self, url: str, session: PipSession, size: int) -> None:
        self._url = url
        self._session = session
        self._size = size
        self._position = 0
        self._block = b""
        self._block_start = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._block_start < len(self._block):
            # The last block usually has both the zip's directory and the metadata.
            self._block_start = max(0, min(self._position, self._size - BLOCK_BYTES))
            end = min(self._size, self._block_start + max(BLOCK_BYTES, len(buffer)))
            self._block = _get(self._url, self._session, self._block_start, end - 1).content
        offset = self._position - self._block_start
        part = self._block[offset : offset + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)
