"""All that differs between the asynchronous client and the blocking one: how to wait.

The clients' logic is written once, as coroutines. Over `BlockingTransport` they never suspend, so
`finish` can run them on the caller's thread with no event loop.
"""

import asyncio
import queue
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

import grpc

T = TypeVar("T")


class Transport:
    """Waits on the running event loop."""

    api: Any = grpc.aio
    is_blocking = False

    async def result(self, value: Any) -> Any:
        """The outcome of a gRPC method that returns one value."""
        return await value

    async def read(self, call: Any) -> Any:
        """The next message of a stream, or None at its end."""
        message = await call.read()
        return None if message is grpc.aio.EOF else message

    def outbox(self) -> tuple[Callable[[Any], None], Any]:
        """A function that never waits, and an iterator over what it was given, up to None."""
        waiting: asyncio.Queue[Any] = asyncio.Queue()

        async def messages() -> AsyncIterator[Any]:
            while (message := await waiting.get()) is not None:
                yield message

        return waiting.put_nowait, messages()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def lock(self) -> AbstractAsyncContextManager[Any]:
        return asyncio.Lock()


class BlockingTransport(Transport):
    """Blocks the calling thread."""

    api = grpc
    is_blocking = True

    async def result(self, value: Any) -> Any:
        return value

    async def read(self, call: Any) -> Any:
        return next(call, None)

    def outbox(self) -> tuple[Callable[[Any], None], Any]:
        waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
        return waiting.put, iter(waiting.get, None)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def lock(self) -> AbstractAsyncContextManager[Any]:
        return _ThreadLock()


class _ThreadLock:
    def __init__(self) -> None:
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        self._lock.acquire()

    async def __aexit__(self, *_: object) -> None:
        self._lock.release()


def finish(steps: Awaitable[T]) -> T:
    """Run a coroutine that waits only through `BlockingTransport`."""
    try:
        steps.__await__().send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("a blocking call suspended")
