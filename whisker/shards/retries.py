"""Waiting out the temporary faults of a web server or an object store."""

import logging
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from http.client import responses
from typing import Any, TypeVar

from whisker.errors import InputError

log = logging.getLogger(__name__)

Request = TypeVar("Request")
Answer = TypeVar("Answer")

_FIRST_PAUSE, _LONGEST_PAUSE, _QUIET_SECONDS = 0.02, 5.0, 3.0
_TEMPORARY_STATUSES = {408, 425, 429, *range(500, 600)} - {501, 505}
_TEMPORARY_ERRORS = {
    **dict.fromkeys(("TimeoutError", "Timeout", "ReadTimeoutError", "ConnectTimeoutError"), "no answer in time"),
    **dict.fromkeys(
        ("ChunkedEncodingError", "ClientPayloadError", "IncompleteRead", "IncompleteReadError", "ResponseParserError"),
        "the answer was cut short",
    ),
    **dict.fromkeys(("ConnectionError", "ClientConnectionError", "HTTPClientError"), "the connection failed"),
}
"""Classes of Python, requests, aiohttp and botocore, by name, since the last two need not be installed."""
_JITTER = random.SystemRandom()  # the global generator belongs to the training, which a fault must not change


class StoreError(InputError):
    """A dataset's files could not be read. The work can carry on once they can."""


@dataclass(frozen=True)
class RetryLimits:
    """How long requests are tried again, and how long one may go without a byte, in seconds.

    Together they stay under the two minutes of warning that a SLURM job is given before its time limit.
    """

    retry_seconds: float = 90.0
    timeout_seconds: float = 15.0

    def fetch(
        self,
        attempt: Callable[[list[Request]], Sequence[Answer | Exception]],
        requests: Sequence[Request],
        location: str,
    ) -> list[Answer]:
        """The answer to each request. ``attempt`` makes some of them, and returns an answer or an error for each.

        Those that meet a temporary fault are made again after ever longer pauses. Any other error is raised at once.
        """
        import tenacity

        answers: dict[int, Answer] = {}
        has_warned = False

        def try_the_rest() -> Exception | None:
            places = [place for place in range(len(requests)) if place not in answers]
            fault = None
            for place, result in zip(places, attempt([requests[place] for place in places]), strict=True):
                if not isinstance(result, Exception):
                    answers[place] = result
                elif temporary_fault(result) is None:
                    raise result
                elif fault is None or _asked_pause(result) > _asked_pause(fault):
                    fault = result
            return fault

        def pause(state: Any) -> float:
            backing_off = tenacity.wait_exponential(_FIRST_PAUSE, _LONGEST_PAUSE)(state) * _JITTER.uniform(0.5, 1)
            left = max(self.retry_seconds - state.seconds_since_start, 0)
            return min(max(backing_off, _asked_pause(state.outcome.result())), left)

        def warn(state: Any) -> None:
            nonlocal has_warned
            if not has_warned and state.seconds_since_start + state.upcoming_sleep > _QUIET_SECONDS:
                has_warned = True
                cause = temporary_fault(state.outcome.result())
                log.warning("Cannot read %s (%s). Trying again for up to %g s.", location, cause, self.retry_seconds)

        def give_up(state: Any) -> None:
            raise StoreError(
                f"Cannot read {location}: {temporary_fault(state.outcome.result())}, still after "
                f"{state.seconds_since_start:.0f} s and {state.attempt_number} tries."
            )

        tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda fault: fault is not None),
            stop=tenacity.stop_after_delay(self.retry_seconds),
            wait=pause,
            before_sleep=warn,
            retry_error_callback=give_up,
        )(try_the_rest)
        return [answers[place] for place in range(len(requests))]


def returning_errors(function: Callable[[Request], Answer]) -> Callable[[Request], Answer | Exception]:
    def call(request: Request) -> Answer | Exception:
        try:
            return function(request)
        except Exception as error:  # each storage library has its own family of errors
            return error

    return call


def temporary_fault(error: BaseException) -> str | None:
    """What went wrong, if it may mend by itself. The words are ours, since a library's may quote a signed URL."""
    causes = list(_causes(error))
    for cause in causes:
        status = _response(cause)[0]
        if status is not None and status >= 400:
            is_temporary = status in _TEMPORARY_STATUSES or isinstance(error, TimeoutError)  # S3 says that with a 400
            return named_status(status) if is_temporary else None
    for kind in (kind for cause in causes for kind in type(cause).__mro__):
        if kind.__name__ in _TEMPORARY_ERRORS:
            return _TEMPORARY_ERRORS[kind.__name__]
    return None


def named_status(status: int) -> str:
    return f"HTTP {status} {responses.get(status, '')}".strip()


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _response(error: BaseException) -> tuple[int | None, Any]:
    """The HTTP status and headers behind an error of botocore, requests or aiohttp."""
    response: Any = getattr(error, "response", None)
    if isinstance(response, dict):
        metadata = response.get("ResponseMetadata", {})
        return metadata.get("HTTPStatusCode"), metadata.get("HTTPHeaders", {})
    status = getattr(response, "status_code", getattr(error, "status", None))
    return status if isinstance(status, int) else None, getattr(response, "headers", {})


def _asked_pause(error: BaseException) -> float:
    """The seconds for which the server has asked to be left alone."""
    asked = (str(_response(cause)[1].get("retry-after", "")) for cause in _causes(error))
    return max((float(seconds) for seconds in asked if seconds.isdecimal()), default=0.0)
