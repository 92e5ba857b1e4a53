"""Data-parallel JAX. The test puts the lines of the recipe in `initialize.py`."""

import course  # isort: skip
import runpy

import jax
import numpy
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

runpy.run_path(course.DIRECTORY / "initialize.py")
worker = jax.process_index()
rows = NamedSharding(Mesh(jax.devices(), ("data",)), PartitionSpec("data"))


def loss_of(weights, batch):
    return ((batch @ weights - batch) ** 2).mean()


@jax.jit
def update(weights, batch):
    return weights - 0.01 * jax.grad(loss_of)(weights, batch)


def forward():
    loss_of(numpy.eye(8), jax.numpy.ones((2, 8))).block_until_ready()


def synchronize():
    multihost_utils.sync_global_devices("alone")


weights = numpy.zeros((8, 8), "float32")
for step in range(course.STEPS):
    course.before_step(worker, step, forward, synchronize)
    mine = numpy.full((2, 8), (step + worker) % 5 / 5, "float32")
    weights = update(weights, jax.make_array_from_process_local_data(rows, mine))
    weights.block_until_ready()
    if "silent steps" not in course.PHASES:  # With no counters, --stall-after needs output.
        print("step", step, flush=True)
course.finish(worker, numpy.asarray(weights).tolist())
