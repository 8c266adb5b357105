"""Run a step on each device's own rows."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxreg.engine.design import Design
from jaxreg.engine.programs import jit_recent

CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}
"""For compile time. Higher levels run no faster, and that pass makes three kernels of one sum."""
GPU_OPTIONS: dict[str, Any] = {"xla_gpu_enable_triton_gemm": False, "xla_gpu_autotune_level": 0}
"""Also for compile time, most of which would go to trying out kernels for each product."""


def default_device() -> Any:
    """Where new arrays go. `jax.default_device` may name a device or a platform."""
    chosen = jax.default_device.value
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def front_door_options() -> dict[str, Any]:
    """For `jit`. Not a constant, since asking for the backend starts it."""
    options = {"cpu": CPU_OPTIONS, "gpu": GPU_OPTIONS}.get(default_device().platform)
    return {"compiler_options": options}


def on_shards(donate: bool = False) -> Callable[[Callable], Callable]:
    """Compile `step(design, per_row, *shared, **static)`, with full-precision products.

    Leaves of `per_row` have the rows last. Results must be the same on every device. `donate` lets
    the step overwrite its first shared argument. Inside another `jit`, use the unwrapped step:
    only the outermost one takes compiler options.
    """

    def options() -> dict[str, Any]:
        return {**front_door_options(), "donate_argnums": (2,) if donate else ()}

    def decorate(step: Callable) -> Callable:
        def run(design: Design, per_row: Any, *shared: Any, **static: Any) -> Any:
            local: Callable = functools.partial(step, **static)
            if axes := design.layout.axes:
                rotation = None if design.rotation is None else jax.P()
                specs = (
                    Design(jax.P(axes), jax.P(), rotation, design.layout),
                    jax.tree.map(lambda a: rows_last(a.ndim, axes), per_row),
                    *[jax.P()] * len(shared),
                )
                mesh = design.layout.mesh
                local = jax.shard_map(
                    local, mesh=mesh, in_specs=specs, out_specs=jax.P(), check_vma=False
                )
            with jax.default_matmul_precision("highest"):
                return local(design, per_row, *shared)

        return jit_recent(functools.update_wrapper(run, step), options)

    return decorate


def rows_last(ndim: int, axes: tuple[str, ...]) -> jax.P:
    return jax.P(*[None] * (ndim - 1), axes)


def row_axes(X: jax.Array) -> tuple[Any, tuple[str, ...]]:
    """The mesh and the axes of it that split an array's rows; (None, ()) on one device."""
    sharding = getattr(X, "sharding", None)
    if not isinstance(sharding, jax.NamedSharding) or sharding.mesh.size == 1:
        return None, ()
    first = sharding.spec[0] if len(sharding.spec) else None
    axes = sharding.mesh.axis_names if first is None else first
    return sharding.mesh, (axes,) if isinstance(axes, str) else tuple(axes)
