// Products of spikes with a matrix, over all steps at once, and the masks that they work from.
// These are bound by the bandwidth of L2, so cuBLAS takes over where a layer is too active.
#include "warp.cuh"

using namespace spikepod;

namespace {

constexpr int kChunk = kWarp * kWarp;  // bits of a mask that one warp decodes at a time

// Lists the set bits of up to 32 words in rising order, for the whole block, and returns how many.
__device__ __forceinline__ int decode(unsigned short* list, const unsigned* mask, int words) {
  __shared__ int count;
  __syncthreads();  // the last list has been used
  if (warp() == 0) {
    unsigned word = lane() < words ? mask[lane()] : 0;
    int end = __popc(word);
    for (int step = 1; step < kWarp; step *= 2) {
      const int below = __shfl_up_sync(kAllLanes, end, step);
      if (lane() >= step) end += below;
    }
    if (lane() == kWarp - 1) count = end;
    for (int slot = end - __popc(word); word; word &= word - 1) {
      list[slot++] = lane() * kWarp + __ffs(word) - 1;
    }
  }
  __syncthreads();
  return count;
}

struct Term {
  float4 row;
  float factor;
};

__device__ __forceinline__ void add(float4& sum, Term term) {
  sum.x += term.factor * term.row.x;
  sum.y += term.factor * term.row.y;
  sum.z += term.factor * term.row.z;
  sum.w += term.factor * term.row.w;
}

}  // namespace

// Turns a batch's compressed rows into a mask. `spread` gets the values, if there are any, at the
// set bits only. A block for each of the batch's rows, of which a sample has `steps`.
extern "C" __global__ void scatter_input(unsigned* mask, float* spread, const Index* offsets,
                                         const int* channels, const float* values,
                                         const int* starts, int steps, int pitch) {
  const Span span(starts, blockIdx.x / steps);
  const int step = blockIdx.x % steps;
  if (step >= span.steps) return;
  const Index row = span.row(step), end = offsets[blockIdx.x + 1];
  mask += row * (pitch / kWarp);
  for (int word = threadIdx.x; word < pitch / kWarp; word += blockDim.x) mask[word] = 0;
  __syncthreads();
  for (Index entry = offsets[blockIdx.x] + threadIdx.x; entry < end; entry += blockDim.x) {
    const int channel = channels[entry];
    atomicOr(mask + channel / kWarp, 1u << channel % kWarp);
    if (values) spread[row * pitch + channel] = values[entry];
  }
}

// The dense array that cuBLAS needs: `values`, or else 1, at the set bits. A block for each row.
extern "C" __global__ void expand(float* __restrict__ dense, const unsigned* __restrict__ mask,
                                  const float* __restrict__ values, int pitch) {
  for (int column = threadIdx.x; column < pitch; column += blockDim.x) {
    const Index at = Index(blockIdx.x) * pitch + column;
    dense[at] = !own_bit(mask[at / kWarp]) ? 0.0f : values ? values[at] : 1.0f;
  }
}

// From (rows, words) to (32 · words, ⌈rows / 32⌉). A block for each 32 rows.
extern "C" __global__ void transpose_mask(unsigned* __restrict__ by_sender,
                                          const unsigned* __restrict__ mask, int rows, int words) {
  const Index row = Index(blockIdx.x) * kWarp + lane();
  for (int word = warp(); word < words; word += warps()) {
    const unsigned bits = row < rows ? mask[row * words + word] : 0;
    unsigned own_column = 0;
    for (int bit = 0; bit < kWarp; ++bit) {
      const unsigned column = vote(bits >> bit & 1);
      if (lane() == bit) own_column = column;
    }
    by_sender[(Index(word) * kWarp + lane()) * gridDim.x + blockIdx.x] = own_column;
  }
}

// out[i] = scale · Σ value(i, k) · matrix[k], over the set bits k of mask[i]. With the weights as
// the matrix this is the forward product; with a transposed mask and ∂L/∂I it is ∂L/∂W.
// value(i, k) is values[i · i_stride + k · k_stride], or 1. The grid is (rows of out, column
// tiles), and a thread sums four columns.
extern "C" __global__ void gather(float* __restrict__ out, const unsigned* __restrict__ mask,
                                  const float* __restrict__ values,
                                  const float* __restrict__ matrix, int words, int pitch,
                                  int i_stride, int k_stride, float scale) {
  __shared__ unsigned short list[kChunk];
  const Index i = blockIdx.x;
  const int quads = pitch / 4, quad = blockIdx.y * blockDim.x + threadIdx.x;
  float4 sum = {0, 0, 0, 0};
  for (int word = 0; word < words; word += kWarp) {
    const int count = decode(list, mask + i * words + word, words - word);
    if (quad >= quads) continue;
    const Index first = Index(word) * kWarp;
    const float4* rows = reinterpret_cast<const float4*>(matrix) + first * quads + quad;
    const auto row = [&](int slot) { return rows[list[slot] * quads]; };
    if (values) {
      const float* factors = values + i * i_stride + first * k_stride;
      in_batches<4>(
          count, [&](int slot) { return Term{row(slot), factors[Index(list[slot]) * k_stride]}; },
          [&](Term term) { add(sum, term); });
    } else {
      in_batches<8>(count, row, [&](float4 loaded) { add(sum, {loaded, 1.0f}); });
    }
  }
  if (quad < quads) {
    const float4 scaled = {scale * sum.x, scale * sum.y, scale * sum.z, scale * sum.w};
    reinterpret_cast<float4*>(out)[i * quads + quad] = scaled;
  }
}

// dspike[row, k] = scale · weight[k] · dcurrent[row], at the set bits k of mask[row] only.
// A block for each row, and a warp for each listed neuron.
extern "C" __global__ void listed_gradient(float* __restrict__ dspike,
                                           const unsigned* __restrict__ mask,
                                           const float* __restrict__ dcurrent,
                                           const float* __restrict__ weight, int words, int pitch,
                                           float scale) {
  __shared__ unsigned short list[kChunk];
  const Index row = blockIdx.x;
  for (int word = 0; word < words; word += kWarp) {
    const int count = decode(list, mask + row * words + word, words - word);
    for (int slot = warp(); slot < count; slot += warps()) {
      const Index k = word * kWarp + list[slot];
      const float sum = warp_dot<4>(weight + k * pitch, dcurrent + row * pitch, pitch);
      if (lane() == 0) dspike[row * words * kWarp + k] = scale * sum;
    }
  }
}
