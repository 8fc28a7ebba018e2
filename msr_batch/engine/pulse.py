"""A task's signs of life, by which a slow one is told from one that hangs."""

from contextvars import ContextVar
from threading import Event

pulse = ContextVar[Event | None]("pulse", default=None)  # set while a task runs


def alive() -> None:
    """Call it after each step of a task, such as a call of the detector."""
    if sign := pulse.get():
        sign.set()
