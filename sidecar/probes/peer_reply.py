"""One HTTP response from a stranger, parsed as it comes and bounded in every part."""

import asyncio

import httptools

from sidecar.messages.observation import Symptom

_MOST_FRAMING = 64 * 1024  # bytes that are not the body: headers, chunk sizes and trailers


class BadReply(Exception):
    """Something accepted the connection, and gave no usable reply."""

    def __init__(self, detail: Symptom | str) -> None:
        self.detail = detail


class Reply:
    """The `on_` methods are httptools' callbacks."""

    def __init__(self, loop: asyncio.AbstractEventLoop, limit: int) -> None:
        self._limit = limit
        self._parser: httptools.HttpResponseParser | None = None
        # A failure is a result too: asyncio logs an exception that nobody came to collect.
        self._outcome: asyncio.Future[Exception | None] = loop.create_future()
        self._status = self._received = 0
        self._body = bytearray()
        self._sized = self._complete = False
        self._reusable = True

    @property
    def over(self) -> bool:
        return self._outcome.done()

    async def read(self) -> tuple[int, bytes]:
        if error := await self._outcome:
            raise error
        return self._status, bytes(self._body)

    def feed(self, data: bytes) -> bool:
        """False if the connection is of no further use."""
        if self.over:
            return False
        self._received += len(data)
        self._parser = self._parser or httptools.HttpResponseParser(self)
        try:
            self._parser.feed_data(data)
            garbled = False
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            garbled = True
        if len(self._body) > self._limit:
            self._finish(BadReply(f"a reply of over {self._limit:,} bytes"))
        elif self._complete:
            self._finish(None)
            return self._reusable and not garbled
        elif garbled or self._received - len(self._body) > _MOST_FRAMING:
            self._finish(BadReply("not HTTP"))
        return not self.over

    def cut_off(self, error: Exception | None) -> None:
        """A body of no stated size ends with its connection."""
        whole = self._status and not self._sized
        self._finish(error or (None if whole else BadReply(Symptom.CLOSED)))

    def time_out(self) -> None:
        self._finish(BadReply(Symptom.SILENT))

    def on_message_begin(self) -> None:
        if self._complete:
            raise BadReply("a second reply")  # this stops the parser

    def on_header(self, name: bytes, _: bytes) -> None:
        self._sized = self._sized or name.lower() in (b"content-length", b"transfer-encoding")

    def on_headers_complete(self) -> None:
        assert self._parser
        self._status = self._parser.get_status_code()
        self._reusable = self._status >= 200 and self._parser.should_keep_alive()

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        self._complete = True

    def _finish(self, error: Exception | None) -> None:
        self._parser = None  # it refers to us, and a cycle would wait for the garbage collector
        if not self.over:
            self._outcome.set_result(error)
