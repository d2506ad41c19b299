"""The one policy for requests: which failures are tried again, how often, and how long silence may last."""

import logging
import sys
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

import tenacity

T = TypeVar("T")

SILENCE_SECONDS = 60.0  # no limit is on a whole transfer, which may take hours
_ATTEMPTS = 6
FIRST_WAIT_SECONDS = 0.5  # each later wait is twice the one before

_log = logging.getLogger("turnloom")
_BUSY = (408, 429, 500, 502, 503, 504)
_BROKEN_LINKS = {
    "aiohttp": ("ClientConnectionError", "ClientPayloadError"),
    "httpx2": ("TimeoutException", "NetworkError", "RemoteProtocolError"),
}


class RequestFailed(OSError):
    """A request that is not tried again. Its text is the cause."""


def retrying(request: Callable[[], T], what: str, also: Collection[int] = ()) -> T:
    """Run `request` until it works. `what` names it in warnings, and `also` are more statuses that may pass."""

    def may_pass(error: BaseException) -> bool:
        is_final = any(isinstance(found, RequestFailed) for found in _chain(error))  # so that retries do not multiply
        return not is_final and (status_of(error) in (*_BUSY, *also) or any(map(_is_broken_link, _chain(error))))

    def announce(state: tenacity.RetryCallState) -> None:
        _log.warning("%s: %s. Trying again in %g s.", what, cause_of(_error_of(state)), state.upcoming_sleep)

    def give_up(state: tenacity.RetryCallState) -> None:
        raise RequestFailed(f"{cause_of(_error_of(state))}, in {_ATTEMPTS} attempts") from _error_of(state)

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=tenacity.wait_exponential(FIRST_WAIT_SECONDS),
        before_sleep=announce,
        retry_error_callback=give_up,
    )(request)


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error of either client."""
    for found in _chain(error):
        status = getattr(found, "status", None) or getattr(getattr(found, "response", None), "status_code", None)
        if isinstance(status, int):
            return status
    return None


def cause_of(error: BaseException) -> str:
    """In a few words. The clients' own are often empty, or hold an address with its secret query."""
    if isinstance(error, RequestFailed):
        return str(error)
    if status := status_of(error):
        said = getattr(error, "server_message", None)
        return f"the server answered {status}" + (f" ({said})" if said else "")
    if any(isinstance(found, TimeoutError) or type(found).__name__.endswith("Timeout") for found in _chain(error)):
        return "the server stayed silent"
    if any(type(found).__name__ in ("ClientPayloadError", "RemoteProtocolError") for found in _chain(error)):
        return "the connection was cut"
    error = next(filter(_is_broken_link, _chain(error)), error)
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def is_failed_request(error: BaseException) -> bool:
    return status_of(error) is not None or any(
        isinstance(found, RequestFailed) or _is_broken_link(found) for found in _chain(error)
    )


def _is_broken_link(error: BaseException) -> bool:
    """The clients are slow to import, and cannot have raised anything unless they were imported."""
    if isinstance(error, getattr(sys.modules.get("aiohttp"), "ClientSSLError", ())):
        return False
    kinds = (getattr(sys.modules.get(client), name, ()) for client, names in _BROKEN_LINKS.items() for name in names)
    return isinstance(error, (ConnectionError, TimeoutError, *kinds))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """fsspec and the Hub's client report most any failure as a missing file, with the true one as its cause."""
    while error is not None:
        yield error
        error = error.__cause__


def _error_of(state: tenacity.RetryCallState) -> BaseException:
    error = state.outcome.exception() if state.outcome else None
    assert error is not None
    return error
