"""The records that a registry keeps of kernels, plugins and their problems."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import index
from typing import TypeAlias

from gekernel_core._errors import GekernelError, describe
from gekernel_core._plugins.kernel import Kernel

Versions: TypeAlias = range | frozenset[int] | None

_ANSWERING = ("compute", "compute_from_descs", "can_bypass")
_OVERLOADS = (*_ANSWERING, "infer", "compute_dim", "estimate_cost")


@dataclass(frozen=True)
class PluginInfo:
    """A loaded plugin: its entry point's name, and the distribution that ships it."""

    name: str
    distribution: str
    version: str
    frontends: tuple[str, ...] = ()


@dataclass(frozen=True)
class Problem:
    """A plugin that could not be loaded, or a kernel or rule of it that lost to another."""

    plugin: str
    distribution: str
    cause: str
    traceback: str = ""

    @classmethod
    def of(cls, plugin: PluginInfo, what: str, error: BaseException) -> "Problem":
        """The problem that an exception stands for. Only an unexpected one keeps its traceback."""
        if type(error) is GekernelError:
            return cls(plugin.name, plugin.distribution, f"{what}: {error}")
        from traceback import format_exception

        trace = "".join(format_exception(error))
        return cls(plugin.name, plugin.distribution, f"{what}: {describe(error)}", trace)

    def __str__(self) -> str:
        return f"plugin {self.plugin!r} ({self.distribution}): {self.cause}"


@dataclass(frozen=True)
class KernelInfo:
    """A registered kernel. `plugin` is `None` if it was added by `Registry.register`."""

    type: str
    domain: str
    versions: Versions
    kernel: Kernel
    overloads: frozenset[str]
    override: bool
    plugin: PluginInfo | None

    def __str__(self) -> str:
        origin = type(self.kernel).__qualname__
        if self.plugin:
            origin = f"plugin {self.plugin.name!r} ({self.plugin.distribution})"
        return f"the {self.domain}::{self.type} kernel of {origin}"


def kernel_info(
    op_type: str,
    kernel: Kernel,
    domain: str,
    versions: Iterable[int] | int | None,
    override: bool,
    plugin: PluginInfo | None,
) -> KernelInfo:
    """Validate the arguments of a `register` call."""
    if not (isinstance(op_type, str) and op_type and isinstance(domain, str)):
        raise TypeError(f"an op type and a domain are strings; got {op_type!r} and {domain!r}")
    if isinstance(kernel, type) and issubclass(kernel, Kernel):
        raise TypeError(f"{op_type}: register an instance, {kernel.__name__}(), not the class")
    if not isinstance(kernel, Kernel):
        raise TypeError(f"{op_type}: {kernel!r:.80} is not a gekernel_core.Kernel")
    served = as_versions(versions, op_type)
    overloads = _overloads(kernel)
    _require_known_methods(op_type, kernel, overloads)
    return KernelInfo(op_type, domain, served, kernel, overloads, override, plugin)


def as_versions(versions: Iterable[int] | int | None, owner: str) -> Versions:
    """Validate the op set versions that a kernel or a rule serves."""
    if isinstance(versions, int):
        versions = frozenset([versions])
    elif isinstance(versions, range):
        versions = versions if versions.step > 0 else versions[::-1]
    elif versions is not None:
        versions = frozenset(map(index, versions))
    if versions is not None and not versions:
        raise ValueError(f"{owner}: versions is empty; leave it out to serve every version")
    return versions


def _overloads(kernel: Kernel) -> frozenset[str]:
    cls = type(kernel)
    return frozenset(name for name in _OVERLOADS if getattr(cls, name) is not getattr(Kernel, name))


def _require_known_methods(op_type: str, kernel: Kernel, overloads: frozenset[str]) -> None:
    """Refuse a kernel whose work is in a method that is never called, such as `Compute`."""
    cls = type(kernel)
    if not overloads.isdisjoint(_ANSWERING) or not vars(kernel).keys().isdisjoint(_OVERLOADS):
        return
    own = [n for n in dir(cls) if n not in dir(Kernel) and callable(getattr(cls, n, None))]
    strays = [name for name in own if name[0] != "_" or name == "__call__"]
    if overloads:
        strays = [name for name in strays if name.lower() == "compute"]
    if strays:
        raise TypeError(
            f"{op_type}: {cls.__name__}.{strays[0]} is never called; write `def compute(self, op, "
            "inputs)`, which returns a list of Tensor, or compute_from_descs, can_bypass or infer"
        )


def overlap(ours: Versions, theirs: Versions) -> bool:
    """Whether two sets of versions have one in common."""
    if ours is None or theirs is None:
        return True
    if isinstance(ours, range) and isinstance(theirs, range):
        # A range may be all but endless. Two that meet do so soon after the later one starts.
        earlier, later = sorted((ours, theirs), key=lambda versions: versions.start)
        ours, theirs = later[: earlier.step], earlier
    elif isinstance(ours, range):
        ours, theirs = theirs, ours
    return any(version in theirs for version in ours)
