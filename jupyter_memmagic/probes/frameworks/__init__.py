"""Frameworks' GPU allocators. They are found in `sys.modules`, never imported or started."""

from jupyter_memmagic.probes.frameworks.base import Framework
from jupyter_memmagic.probes.frameworks.cupy import CuPy
from jupyter_memmagic.probes.frameworks.jax import Jax
from jupyter_memmagic.probes.frameworks.pytorch import PyTorch
from jupyter_memmagic.probes.frameworks.tensorflow import TensorFlow


def all_frameworks() -> list[Framework]:
    return [PyTorch(), TensorFlow(), Jax(), CuPy()]
