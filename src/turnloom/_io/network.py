"""The one policy for requests: which failures are tried again, how often, and how long silence may last."""

import contextlib
import email.utils
import logging
import re
import sys
import time
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

import tenacity

T = TypeVar("T")

SILENCE_SECONDS = 60.0  # no limit is on a whole transfer, which may take hours
_ATTEMPTS = 6
FIRST_WAIT_SECONDS = 0.5  # each later wait is twice the one before
_LONGEST_WAIT_SECONDS = 600  # that a server may ask for. The Hub counts requests in windows of five minutes.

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
        error, asked = _error_of(state), _wait_asked_for(_error_of(state))
        why = f"and asked to wait {asked:.0f} s" if asked > _LONGEST_WAIT_SECONDS else f"in {_ATTEMPTS} attempts"
        raise RequestFailed(f"{cause_of(error)}, {why}") from error

    def wait(state: tenacity.RetryCallState) -> float:
        return max(tenacity.wait_exponential(FIRST_WAIT_SECONDS)(state), _wait_asked_for(_error_of(state)))

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        stop=lambda state: state.attempt_number >= _ATTEMPTS or wait(state) > _LONGEST_WAIT_SECONDS,
        wait=wait,
        before_sleep=announce,
        retry_error_callback=give_up,
    )(request)


def _wait_asked_for(error: BaseException) -> float:
    """The seconds that the server's `Retry-After` names, or with 429 those until its `RateLimit` starts again."""
    for found in _chain(error):
        headers = getattr(found, "headers", None) or getattr(getattr(found, "response", None), "headers", None) or {}
        if (after := headers.get("Retry-After", "").strip()).isdecimal():
            return int(after)
        with contextlib.suppress(ValueError):
            return email.utils.parsedate_to_datetime(after).timestamp() - time.time()
        if status_of(error) == 429 and (reset := re.search(r";\s*t=(\d+)", headers.get("RateLimit", ""))):
            return int(reset[1])
    return 0


def is_refusal(error: BaseException) -> bool:
    """Whether a server has said no, as against being busy or out of reach."""
    status = status_of(error)
    return status not in _BUSY if status else isinstance(error, FileNotFoundError | PermissionError)


def remedy_for(error: BaseException, otherwise: str = "Check your access to it and try again") -> str:
    return "That is its limit on requests, so try again later" if status_of(error) == 429 else otherwise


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
