"""What every use of Dask shares: tasks that keep to one core, and waiting for a cluster."""

import sys
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any
from uuid import uuid4

from tilecost.extras import optional
from tilecost.sweep.compile.backends import ONE_CORE
from tilecost.sweep.compile.progress import Progress


def shared(value: Any) -> Any:
    """`value` as one node of a graph: each worker gets it once, and so compiles a user's model once."""
    return optional("dask").delayed(value, name=f"tilecost-inputs-{uuid4().hex}", traverse=False)


def on_one_core(work: Callable[..., Any], *arguments: Any) -> Any:
    """Dask runs a task on each core already."""
    context = copy_context()
    context.run(ONE_CORE.set, True)
    return context.run(work, *arguments)


def run_each(work: Callable[[Any], None], items: Sequence[Any], progress: bool | None) -> None:
    """Call `work(item)` for every item: on the current Dask client's cluster, or in turn here if there is none."""
    if not items:
        return
    client = _current_client()
    if client is None:
        with Progress(len(items), progress) as bar:
            for done, item in enumerate(items, start=1):
                work(item)
                bar.reach(done)
        return
    task, node = optional("dask").delayed(on_one_core), shared(work)
    wait_for(client, client.compute([task(node, item) for item in items]), progress)


def wait_for(client: Any, futures: Sequence[Any], progress: bool | None) -> None:
    """Return when all are done. The first failure, or an interrupt, cancels the rest."""
    try:
        with Progress(len(futures), progress) as bar:
            for done, future in enumerate(optional("distributed").as_completed(futures, loop=client.loop), start=1):
                if future.status in ("error", "cancelled"):
                    future.result()
                bar.reach(done)
    except BaseException:
        if client.status == "running":
            client.cancel(futures)
        raise


def _current_client() -> Any:
    if "distributed" not in sys.modules:  # then there is none, and the import is slow
        return None
    try:
        return optional("distributed").default_client()
    except ValueError:
        return None
