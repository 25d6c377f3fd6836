"""What a model calls inside `forward`."""

import contextlib
import runpy
from pathlib import Path

import torch

from ._errors import Error

_ENGINE = Path(__file__).resolve().parents[4] / "engine" / "spikepod_engine"
_simulator = runpy.run_path(str(_ENGINE / "backends" / "ipu" / "simulator.py"))
_library = _simulator["load_library"]("libipu_sim.so")
_runs = []


class Run:
    """One call of a model. `sessions` holds its ops in order, and is filled by the first call."""

    def __init__(self, sessions, inputs, moments, training):
        self.sessions, self.moments, self.training = sessions, moments, training
        self.host_inputs = {id(tensor) for tensor in inputs}
        self.ipu, self.ops, self.losses = None, [], []

    def __enter__(self):
        _runs.append(self)
        return self

    def __exit__(self, *_):
        _runs.pop()


def isRunningOnIpu():
    return bool(_runs)


@contextlib.contextmanager
def Block(user_id=None, ipu_id=None):
    _runs[-1].ipu = ipu_id
    yield
    _runs[-1].ipu = None


def identity_loss(x, reduction):
    loss = {"sum": torch.sum, "mean": torch.mean, "none": torch.clone}[reduction](x)
    _runs[-1].losses.append(loss)
    return loss


class _Op:
    def __init__(self, session, ipu):
        self.session, self.ipu, self.outputs, self.has_gradient = session, ipu, [], True


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(context, op, *inputs):
        for index, tensor in enumerate(inputs):
            op.session.inputs[index][:] = tensor.detach().numpy()
        op.session.forward()
        context.op, context.inputs = op, len(inputs)
        return tuple(torch.tensor(array, device="cpu") for array in op.session.outputs.values())

    @staticmethod
    def backward(context, *gradients):
        session = context.op.session
        for index, array in session.output_gradients.items():
            array[:] = gradients[index].numpy()
        session.backward()
        found = session.input_gradients if context.op.has_gradient else {}
        return None, *(
            torch.tensor(found[i], device="cpu") if i in found else None
            for i in range(context.inputs)
        )


def custom_op(inputs, name, domain, domain_version, example_outputs, attributes=None):
    if not _runs:
        return [torch.zeros_like(example) for example in example_outputs]
    run = _runs[-1]
    if not all(isinstance(x, str) and x.isascii() for x in attributes.values()):
        raise Error("a string attribute must be ASCII")
    if any(x.is_meta for x in (*inputs, *example_outputs)):
        raise Error("a tensor was made on the host, and not on the IPU")
    if run.ipu is None and run.ops:
        raise Error("No active Block, all the ops must belong to a Block")
    if len(run.ops) == len(run.sessions):
        run.sessions.append(_open(run, inputs, (domain, name), attributes))
    # An output that reaches the loss with no gradient costs its op the gradient op, silently.
    for earlier in run.ops:
        if any(x is y and not x.requires_grad for x in inputs for y in earlier.outputs):
            earlier.has_gradient = False
    op = _Op(run.sessions[len(run.ops)], run.ipu or 0)
    run.ops.append(op)
    op.outputs = list(_Function.apply(op, *inputs))
    if [(x.shape, x.dtype) for x in op.outputs] != [(x.shape, x.dtype) for x in example_outputs]:
        raise Error("example_outputs do not match what the op's setup() gives")
    return op.outputs


def _open(run, inputs, op, attributes):
    specs = []
    for tensor in inputs:
        trained = isinstance(tensor, torch.nn.Parameter)
        computed = not trained and id(tensor) not in run.host_inputs
        integer = not tensor.is_floating_point()
        specs.append(
            _simulator["TensorSpec"](integer, *tensor.shape, computed, trained * run.moments)
        )
    try:
        return _simulator["Session"](_library, op, attributes, specs, training=run.training)
    except _simulator["SimulatorError"] as error:
        raise Error(str(error)) from None
