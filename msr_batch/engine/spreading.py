"""Apply a function to many small things on the workers, before there is a job to hand them."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import cloudpickle
from distributed import Client, as_completed

from msr_batch import storage
from msr_batch.engine.cluster import Workers, check_versions
from msr_batch.engine.progress import Progress

_AT_ONCE = 64


def spread(
    client: Client,
    stage: str,
    quiet: bool,
    function: Callable[[Sequence[Any]], list[Any]],
    items: Sequence[Any],
) -> list[Any]:
    """`function` is given a few at a time. Those of a task that fails get None, for the caller to try."""
    results: list[Any] = [None] * len(items)
    endpoint = bool(storage.endpoint())
    with closing(Progress(quiet, lambda *progress: None)) as progress:
        Workers(client, None).wait(lambda: progress.show("waiting for workers"))
        check_versions(client)
        progress.begin(stage, len(items))
        starts, flying, places = iter(range(0, len(items), _AT_ONCE)), as_completed(loop=client.loop), {}

        def send(count: int) -> None:
            for _, start in zip(range(count), starts, strict=False):
                # Pickled, or Dask would search the arguments for keys.
                work = cloudpickle.dumps((function, items[start : start + _AT_ONCE]))
                flying.add(future := client.submit(_apply, work, endpoint, pure=False))
                places[future.key] = start

        send(4 * max(sum(client.nthreads().values()), 1))
        for future in flying:
            start = places.pop(future.key)
            if future.status == "finished":
                results[start : start + _AT_ONCE] = future.result()
            future.release()
            progress.advance(_AT_ONCE)
            progress.show()
            send(1)
    return results


def _apply(pickled: bytes, endpoint: bool) -> list[Any]:
    function, items = cloudpickle.loads(pickled)
    if endpoint and not storage.endpoint():  # it would go to AWS, as the job's check will say
        return [None] * len(items)
    return function(items)
