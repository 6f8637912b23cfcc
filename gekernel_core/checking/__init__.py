"""`--check` for any model format: runs a model and its fold, and compares their outputs.

A front end describes the models' inputs as `Input`s, wraps each model in a `Runnable`, and calls
`compare`. Import this package only when a check is asked for.
"""

from gekernel_core.checking._feeds import read_feeds
from gekernel_core.checking._procedure import compare
from gekernel_core.checking._runnable import Feed, Input, Mode, Outputs, Runnable, Shapes

__all__ = ["Feed", "Input", "Mode", "Outputs", "Runnable", "Shapes", "compare", "read_feeds"]
