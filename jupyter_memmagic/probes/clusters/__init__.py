"""Clusters that the notebook is connected to. Another kind, such as Ray, is one more finder."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jupyter_memmagic.probes.clusters.base import Cluster


def may_have_cluster() -> bool:
    return "distributed" in sys.modules


def find_cluster(known: "Cluster | None") -> "Cluster | None":
    """`known` is returned while it is still the one in use."""
    from jupyter_memmagic.probes.clusters import dask

    return dask.find(known)
