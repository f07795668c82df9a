"""Timelines of Keras steps. Only a Keras model causes this package to be imported."""
