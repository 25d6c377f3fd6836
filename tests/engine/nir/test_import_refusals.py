"""Graphs that cannot be run, and files that are damaged or huge."""

import h5py
import nir
import numpy as np
import pytest

from spikepod import InputError
from spikepod_engine import import_nir
from tests.engine.nir.graphs import DT, Draw, cycle, flatten, pool, write

d = Draw()
PLAIN = {"w": d.affine(8, 6), "a": d.lif(8), "v": d.affine(3, 8), "z": d.lif(3)}
ONE = d.lif(1)


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        import_nir(path, path.with_name("m"), **{"dt": DT} | options)
    assert not path.with_name("m").exists()
    return str(caught.value)


def before_neurons(**nodes):
    return {"w": PLAIN["w"], **nodes} | PLAIN


GRAPHS = {
    "node 'x' (Scale)": (before_neurons(x=nir.Scale(np.ones(8))), []),
    "node 'a' (LIF): is in a cycle with node 'z'": (
        PLAIN | {"loop": d.linear(8, 3)},
        [("z", "loop"), ("loop", "a")],
    ),
    "a cycle that passes no spiking neurons": (
        PLAIN | {"loop": d.linear(6, 8)},
        cycle("w", "loop"),
    ),
    "node 'z' (LIF): adds up two branches": (
        PLAIN | {"loop": d.linear(3, 6)},
        [("in", "loop"), ("loop", "z")],
    ),
    "feeds back to itself in two ways": (
        PLAIN | {"loop": d.linear(8, 8)},
        [*cycle("a", "loop"), ("a", "a")],
    ),
    "node 'loop' (Linear): has no way to the Output": (
        PLAIN | {"loop": d.linear(8, 8)},
        [("a", "loop")],
    ),
    "node 'loop' (Linear): has no way from the Input": (
        PLAIN | {"loop": d.linear(8, 8)},
        [("loop", "a")],
    ),
    "node 'in' (Input): is fed by": (PLAIN, [("a", "in")]),
    "names 'ghost', which is no node": (PLAIN, [("a", "ghost")]),
    "needs one Output node, but has 2": (
        PLAIN | {"loop": nir.Output(np.array([8]))},
        [("a", "loop")],
    ),
    "has no spiking neurons": ({"w": d.affine(3, 6), "z": d.li(3)}, []),
    "node 'v' (Affine): takes 7 inputs, but receives [8]": (PLAIN | {"v": d.affine(3, 7)}, []),
    "node 'a' (LIF): `tau` has the shape [5]": (PLAIN | {"a": d.lif(5)}, []),
    "but [2] from its recurrence": (PLAIN | {"loop": d.linear(2, 8)}, cycle("a", "loop")),
    "node 'out' (Output): has the shape [3], but receives 8": (
        {"w": PLAIN["w"], "a": PLAIN["a"]},
        [],
    ),
    "node 'p' (SumPool2d): takes [channels, height, width]": (before_neurons(p=pool(2)), []),
    "`tau` goes down to 0.0005, which is less than a step": (
        PLAIN | {"a": d.lif(8, tau=DT / 2)},
        [],
    ),
    "`tau` should be above 0": (PLAIN | {"a": d.lif(8, tau=0)}, []),
    "`v_threshold` holds values that are not finite": (
        PLAIN | {"a": d.lif(8, v_threshold=np.nan)},
        [],
    ),
    "too large for float32": (PLAIN | {"a": d.lif(8, r=1e300)}, []),
    "node 'x' (Delay): its delays are from 2000": (before_neurons(x=d.delay(8, 2000, 2000)), []),
    "node 'a' (CubaLIF): follows node 'x' (LI)": (before_neurons(x=d.li(8)) | {"a": d.cuba(8)}, []),
    "node 'v' (Affine): sums the membranes of node 'x'": (
        {"a": d.lif(6), "x": d.li(6), "v": d.affine(3, 6)},
        [],
    ),
    "cannot add a bias after node 'x'": (
        {"a": d.lif(6), "x": d.li(6, tau=1), "v": d.affine(3, 6)},
        [],
    ),
    "node 'x' (Delay): a readout that does not spike": (
        {"a": d.lif(6), "v": d.affine(3, 6), "x": d.delay(3, 1)},
        [],
    ),
    "node 'loop d' (Delay): in a cycle": (
        PLAIN | {"loop": d.linear(8, 8), "loop d": d.delay(8)},
        cycle("a", "loop", "loop d"),
    ),
    "limit of 64 layers": ({f"n{n}": nir.IF(np.ones(1), np.ones(1)) for n in range(66)}, []),
}


@pytest.mark.usefixtures("read_in_process")
@pytest.mark.parametrize("message", GRAPHS)
def test_what_cannot_be_run_is_refused_by_node(tmp_path, message):
    write(tmp_path / "g.nir", *GRAPHS[message])
    assert message in refusal(tmp_path / "g.nir")


@pytest.mark.usefixtures("read_in_process")
@pytest.mark.parametrize(
    ("shape", "nodes", "message"),
    [
        ((10**9, 10**9), {"a": ONE}, "node 'in' (Input): sends [1000000000, 1000000000] values"),
        ((60_000,), {"a": ONE}, "node 'a' (LIF): needs [60000, 60000] weights"),
        (
            (1, 9, 9),
            {"w": d.conv(9, (1, 9, 9), 1, padding=1000), "a": ONE},
            "node 'w' (Conv2d): sends",
        ),
        (
            (1, 200, 200),
            {"a": d.lif((1, 200, 200)), "f": flatten(1, 200, 200)},
            "node 'a' (LIF): needs [40000, 40000] weights",
        ),
    ],
)
def test_a_small_file_cannot_stand_for_a_vast_network(tmp_path, shape, nodes, message):
    write(tmp_path / "g.nir", nodes, shape=shape)
    assert message in refusal(tmp_path / "g.nir")


def nest(file):
    file.create_group("node/nodes/w/" + "nodes/x/" * 40)


def multiply(file):
    """A few kilobytes, in which every group has the next one a hundred times."""
    groups = [file.create_group(f"spare{n}") for n in range(12)]
    for upper, lower in zip([file["node"], *groups], groups, strict=False):
        for n in range(100):
            upper[str(n)] = lower


def virtual(file):
    layout = h5py.VirtualLayout((8, 6), "f4")
    layout[:] = h5py.VirtualSource("other.h5", "x", (8, 6))
    file.create_virtual_dataset(WEIGHT, layout)


WEIGHT = "node/nodes/w/weight"
DAMAGE = {
    "past the limit of 134,217,728 values": lambda f: f.create_dataset(
        WEIGHT, (10**9, 10**9), "f4", chunks=(9, 9)
    ),
    "HDF5 chunks": lambda f: f.create_dataset(WEIGHT, (9000, 9000), "f4", chunks=(1, 1)),
    "was never written": lambda f: f.create_dataset(WEIGHT, (9000, 9000), "f4"),
    "limit of 10,000 names": lambda f: f.create_dataset(WEIGHT, data=["a"] * 20_000),
    "weight' is a link": lambda f: f.__setitem__(WEIGHT, h5py.ExternalLink("other.h5", "x")),
    "loop' is a link": lambda f: f.__setitem__("node/loop", h5py.SoftLink("/node/loop")),
    "links to another file": lambda f: f.create_dataset(WEIGHT, (8, 6), "f4", external="other.bin"),
    "weight' links to another file": virtual,
    "contains itself": lambda f: f.__setitem__("node/nodes/again", f["node"]),
    "nests more than the limit of 16 graphs": nest,
    "limit of 10,000 groups and arrays": multiply,
    "limit of 1,000 nodes": lambda f: [f.create_group(f"node/nodes/{n}") for n in range(1000)],
    "node 'w' (Affine): lacks `weight`": lambda f: None,
    "`weight` should hold numbers": lambda f: f.__setitem__(WEIGHT, "text"),
    "node 'a' has no type": lambda f: f.pop("node/nodes/a/type"),
    "lacks its nodes or its edges": lambda f: f.pop("node/edges"),
    "its metadata is damaged: `dt`": lambda f: f.__setitem__("node/metadata/dt", -1),
    "no NIR graph": lambda f: f.pop("node"),
}


@pytest.mark.usefixtures("read_in_process")
@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_or_huge_file_is_refused(tmp_path, message):
    write(tmp_path / "g.nir", PLAIN)
    with h5py.File(tmp_path / "g.nir", "r+") as file:
        del file[WEIGHT]
        DAMAGE[message](file)
    assert message in refusal(tmp_path / "g.nir")


def test_a_file_that_is_cut_off_or_no_graph_is_refused(tmp_path, cli):
    write(file := tmp_path / "g.nir", PLAIN)
    file.write_bytes(file.read_bytes()[:9000])
    assert "is damaged or cut off" in cli("import", file, "--out", tmp_path / "m", status=2).stderr
    file.write_text("nodes: []")
    assert "is not a NIR graph" in refusal(file)
    assert "no such file" in refusal(tmp_path / "missing.nir")


@pytest.mark.slow
def test_a_file_that_the_library_never_finishes_is_refused(tmp_path):
    """An empty block in the heap of texts, which HDF5 steps over by its size."""
    write(file := tmp_path / "g.nir", PLAIN)
    content = bytearray(file.read_bytes())
    first = content.index(b"GCOL") + 16
    content[first : first + 16] = bytes(16)
    file.write_bytes(content)
    assert "is damaged" in refusal(file)


@pytest.mark.usefixtures("read_in_process")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dt": float("nan")}, "dt should be seconds"),
        ({"graph_dt": 0}, "the graph's dt should be"),
        ({"steps": 0}, "steps should be from 1"),
        ({"reset": "soft"}, "reset should be one of zero, subtract"),
        ({"classes": "aab"}, "needs 3 different names"),
        ({"reduce": "max"}, "this graph's output is spikes"),
    ],
)
def test_a_bad_option_is_named(tmp_path, options, message):
    write(tmp_path / "g.nir", PLAIN)
    assert message in refusal(tmp_path / "g.nir", **options)
