"""The one way in which clients, the API and workers try again."""

import math
import time
from collections.abc import Callable

from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential, wait_random

from spikepod.errors import Unavailable


def retries(
    seconds: float = math.inf,
    *,
    on: type[Exception] = Unavailable,
    unless: Callable[[Exception], bool] = lambda _: False,
    warn: Callable[[BaseException], None] = lambda _: None,
) -> Retrying:
    """Call the result with a function, or loop over it: `for attempt in …: with attempt: …`.

    An error of the kind `on` is raised only once `seconds` have passed since the first one, or
    `unless` holds for it. Pauses double from 0.1 s to 2 s, and `warn` is called before each.
    """
    deadline = math.inf

    def may_pass(error: BaseException) -> bool:
        nonlocal deadline
        deadline = min(deadline, time.monotonic() + seconds)
        return isinstance(error, on) and not unless(error) and time.monotonic() < deadline

    def before_sleep(state: RetryCallState) -> None:
        if state.outcome and (error := state.outcome.exception()):
            warn(error)

    return Retrying(
        retry=retry_if_exception(may_pass),
        wait=wait_exponential(0.1, max=2) + wait_random(0, 0.1),
        before_sleep=before_sleep,
    )
