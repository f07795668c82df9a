"""Finds the cluster that the notebook is connected to. Only Dask is supported.

Another kind would need a `Cluster` of its own, a check in each function here, and its name in the
reports and findings, which say Dask.
"""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jupyter_memmagic.probes.clusters.base import Cluster


def may_have_cluster() -> bool:
    return "distributed" in sys.modules


def find_cluster(known: "Cluster | None") -> "Cluster | None":
    """Return the cluster in use, if any. That is `known` itself while it still is."""
    from jupyter_memmagic.probes.clusters import dask

    return dask.find(known)
