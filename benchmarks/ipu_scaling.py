"""The table in docs/ipu.md: memory and exchange as the paper's SHD network grows over more IPUs.

Each row's graph is built on the simulator, which counts its bytes. Nothing is timed.
"""

from spikepod.spec import Layer, Model, Resources, Train
from spikepod_engine.backends import Setup
from spikepod_engine.backends.ipu.placement import place_to_run
from spikepod_engine.backends.ipu.simulated import open_session
from spikepod_engine.model.network import Network

MIB = 2**20
# IPUs, and hidden layers of 974 neurons
ROWS = [(1, 3), (1, 6), (1, 12), (2, 6), (4, 12), (8, 24), (16, 48)]


def row(devices: int, layers: int) -> list[str]:
    """One network's cells."""
    model = Model(layers=[Layer(size=974)] * layers, layer_delay=1)
    network = Network(model=model, inputs=700, classes=20, steps=100, max_activity=0.05)
    setup = Setup.of(network, Train(batch_size=48), Resources(devices=devices), busiest_step=48)
    placement = place_to_run(setup)
    planned, memory, exchange = placement.facts(), 0, 0
    for stage in placement.stages:
        session = open_session(stage, "train")
        memory = max(memory, int(session.count("memory").max()))
        exchange += int(session.count("exchange_per_step").sum())
    if (memory, exchange) != (planned["tile_bytes"], planned["exchanged_bytes_per_step"]):
        raise SystemExit(f"the plan for {layers} layers disagrees with the simulator")
    return [
        *(str(devices), str(layers), f"{setup.graph.parameters / 1e6:.1f}"),
        *(str(planned["neurons_per_tile"]), f"{planned['tiles']:,}", f"{memory / 1024:.0f}"),
        f"{exchange / MIB:,.0f}",
        f"{int(planned['dense_bytes_per_step']) / MIB:,.0f}",
        f"{int(planned['link_bytes_per_step']) / 1024:.0f}",
    ]


if __name__ == "__main__":
    titles = ["IPUs", "Layers", "Parameters (M)", "Neurons a tile", "Tiles", "Fullest tile (KiB)"]
    titles += ["Exchange (MiB)", "Dense (MiB)", "Between IPUs (KiB)"]
    for cells in (titles, ["--:"] * len(titles), *(row(*sizes) for sizes in ROWS)):
        print("|", " | ".join(cells), "|")
