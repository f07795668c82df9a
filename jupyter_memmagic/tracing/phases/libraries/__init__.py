"""One module for each library. Add a new one's markers here."""

from jupyter_memmagic.tracing.phases.libraries import keras, lightning, pytorch, transformers

MARKERS = pytorch.MARKERS | transformers.MARKERS | lightning.MARKERS | keras.MARKERS
