// What a layer asks of its neurons. They own the bias, and the tiles that the connection works on.
#pragma once

#include "../connections/connection.hpp"

namespace spikepod {

class Population {
 public:
  virtual ~Population() = default;

  const Split split;
  Tensor bias;  // zeros that never train, where the population has none

  virtual void list_tensors(Tensors& tensors) { tensors.push_back(&bias); }
  virtual void reserve(Memory& memory, const Pass& pass) = 0;

  virtual void begin_forward(const Pass& pass) = 0;
  // Where the connection is to leave one sample's currents.
  virtual float* currents(const Pass& pass, int slab, int sample, Scratch&) {
    return wave_tile(pass.wave, slab, sample);
  }
  // Whether it would rather sum the slab's currents itself.
  virtual bool sums_currents(const Pass&, int /*slab*/) const { return false; }
  // Those currents are there, or else `Arriving`. Neurons that do not hear each other can step
  // through them at once.
  virtual void advance(const Pass&, int /*slab*/, int /*sample*/, const Arriving*, Scratch&) {}
  // Every current of the wave has come.
  virtual void end_forward(const Pass& pass) = 0;

  // The next layer's backward pass is done.
  virtual void begin_backward(const Pass& pass) = 0;
  // A block's tile of ∂L/∂I. Adds the block's part to one copy of the tensors' gradients. Gives
  // null if the connection reads them rounded, and they are in `scratch.rounded` already.
  virtual const float* dcurrents(const Pass& pass, Tile at, Scratch& scratch) {
    const float* tile = wave_tile(pass.wave, at.slab, pass.wave.begin(at.block));
    const size_t rows = pass.wave.rows(at.block);
    if (bias.param.trained && at.range == 0) add_rows(bias.gradient(at.slab, at.copy), tile, rows);
    scratch.work.read += rows * split.width(at.slab) * sizeof(float);
    return tile;
  }
  // Every task of the backward pass is done.
  virtual void finish_backward() {}

  // Room for every current of the wave, for slabs that step or are reached together.
  void reserve_wave_tiles(Memory& memory, const Wave& wave) {
    memory.reserve(wave_tiles_, split.slabs * wave.rows() * kSlab);
  }
  float* wave_tile(const Wave& wave, int slab, int sample) const {
    return &wave_tiles_[(slab * wave.rows() + wave.row(sample)) * kSlab];
  }

 protected:
  Population(const Settings& settings, int index)
      : split(settings, index),
        bias(settings.layers[index].population.bias.value_or(ParamSettings{"", false}), split, 1),
        settings_(settings),
        index_(index) {}

  const Settings& settings_;
  const int index_;

 private:
  static void add_rows(float* out, const float* tile, size_t rows) {
    Vec total[kVectors] = {};
    for (const float* end = tile + rows * kSlab; tile < end; tile += kSlab) {
      SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) total[q] += load(tile + q * kLanes);
    }
    for (int q = 0; q < kVectors; ++q) store(out + q * kLanes, load(out + q * kLanes) + total[q]);
  }

  HugeBuffer<float> wave_tiles_;
};

}  // namespace spikepod
