"""An executor works on its own copy of the model, which stands for the device's memory."""

import copy
import hashlib
import os
import signal
from pathlib import Path

import torch

from ._errors import Error, RecoverableError, UnrecoverableError
from ._ops import Run
from .optim import Adam

_STATE = {"Accl1___": "exp_avg", "Accl2___": "exp_avg_sq", "Step___": "step"}
_attached = []


def _flat(values):
    return [y for x in values for y in (_flat(x) if isinstance(x, tuple) else [x])]


class PoplarExecutor:
    def __init__(self, model, options, optimizer):
        self._model, self._options, self._optimizer = model, options, optimizer
        self._sessions, self._shapes, self._steps = [], None, 0

    def compile(self, *args):
        self._device = copy.deepcopy(self._model)
        self._shapes = [(x.shape, x.dtype) for x in _flat(args)]
        run, _ = self._forward(args)
        self._ipus = 1 << max(op.ipu for op in run.ops).bit_length()
        if len({op.ipu for op in run.ops}) < len(run.ops):
            raise Error("two ops that each count on a whole IPU share one")
        if self._optimizer and self._ipus > 1 and not self._options._sharded:
            raise Error("pipelined training needs gradient accumulation")
        if self._optimizer:
            self._start_optimizer()
        self._cache()
        self.attachToDevice()

    def __call__(self, *args):
        if not self.isCompiled():
            self.compile(*args)
        if not self.isAttachedToDevice():
            self.attachToDevice()
        if [(x.shape, x.dtype) for x in _flat(args)] != self._shapes:
            raise Error("Shape mismatch: the model was compiled for other inputs")
        run, outputs = self._forward(args)
        if self._optimizer:
            self._fail_if_told()
            (loss,) = run.losses
            self._stepper.zero_grad()
            loss.backward()
            for parameter in self._device.parameters():
                parameter.grad += self._early_decay * parameter.detach()
            if self._optimizer.max_grad_norm is not None:
                parameters = self._device.parameters()
                torch.nn.utils.clip_grad_norm_(parameters, self._optimizer.max_grad_norm)
            self._stepper.step()
        return tuple(x.detach() for x in outputs)

    def setOptimizer(self, optimizer):
        assert optimizer is self._optimizer
        self._stepper.param_groups[0]["lr"] = optimizer.param_groups[0]["lr"]

    def load_state_dict(self, state_dict, strict=True):
        self._model.load_state_dict(state_dict, strict)
        if self.isAttachedToDevice():
            self._device.load_state_dict(state_dict)

    def isCompiled(self):
        return self._shapes is not None

    def isAttachedToDevice(self):
        return self in _attached

    def attachToDevice(self):
        if self.isAttachedToDevice() or not self.isCompiled():
            raise Error("Device is already attached, or the model is not compiled")
        present = int(os.environ.get("IPUOF_VIPU_API_PARTITION_ID", "pod1")[3:])
        if self._ipus + sum(other._ipus for other in _attached) > present:
            raise Error(f"Failed to acquire {self._ipus} IPU(s)")
        self._device.load_state_dict(self._model.state_dict())
        _attached.append(self)
        if self._optimizer:  # reading the host's weights fetches those of the device
            self._hook = self._model.register_state_dict_pre_hook(self._copy_to_host)

    def detachFromDevice(self):
        if not self.isAttachedToDevice():
            raise Error("Device is not attached")
        if self._optimizer:
            self._copy_to_host()
            self._hook.remove()
        _attached.remove(self)

    def destroy(self):
        if self.isAttachedToDevice():
            self.detachFromDevice()
        self._shapes = None

    def _copy_to_host(self, *_):
        self._model.load_state_dict(self._device.state_dict())

    def _forward(self, args):
        if any(x.requires_grad or x.dtype in (torch.int64, torch.float64) for x in _flat(args)):
            raise Error("an input has requires_grad, or would silently lose half of its bits")
        training = self._optimizer is not None
        moments = 2 * (training and not isinstance(self._optimizer, torch.optim.SGD))
        run = Run(self._sessions, _flat(args), moments, training)
        # The CPU plays the IPU, so `meta` plays the host, where a tensor with no device is made.
        with run, torch.device("meta"), torch.set_grad_enabled(training):
            return run, self._device(*args)

    def _start_optimizer(self):
        optimizer = self._optimizer
        settings = {key: optimizer.param_groups[0][key] for key in ("lr", "weight_decay")}
        # PopART's Adam adds its decay to the gradient before that is clipped (adamdecompose.cpp).
        self._early_decay = settings.pop("weight_decay") if isinstance(optimizer, Adam) else 0
        self._stepper = optimizer.on_device(optimizer)(self._device.parameters(), **settings)
        saved, state = optimizer.saved["ipu_state"], {}
        for name, parameter in self._device.named_parameters():
            for prefix, key in () if isinstance(optimizer, torch.optim.SGD) else _STATE.items():
                tensor = torch.zeros(() if key == "step" else parameter.shape)
                state[f"{prefix}model.{name}"] = self._stepper.state[parameter][key] = tensor
        for name, tensor in state.items() if saved else ():
            tensor.copy_(saved[name])
        optimizer.read_device = lambda: {"ipu_state": copy.deepcopy(state), "ipu_param": {}}

    def _cache(self):
        """As in PopART, the key covers the ops' attributes and nothing of their code."""
        if self._options._cache:
            text = "".join(session.description for session in self._sessions)
            key = hashlib.sha256(repr((text, self._shapes, bool(self._optimizer))).encode())
            Path(self._options._cache).mkdir(exist_ok=True)
            (Path(self._options._cache) / f"{key.hexdigest()[:16]}.popef").write_text(text)

    def _fail_if_told(self):
        self._steps += 1
        step, _, fault = os.environ.get("POPTORCH_DOUBLE_FAULT", "0").partition(":")
        if self._steps != int(step):
            return
        if fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "unrecoverable":
            raise UnrecoverableError("a tile has a parity error")
        raise RecoverableError("the link went down", fault)
