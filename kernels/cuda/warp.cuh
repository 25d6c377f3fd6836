// What the kernels share: the layout of their arrays, and sums over a warp.
//
// A row is one step of one sample. Each sample's rows follow the last one's, and steps past its own
// length have none. Rows of floats are padded with zeros to a `pitch` that is a multiple of 32. A
// mask holds a bit for each float of such an array, so that one ballot makes a word of it.
// Matrices are [from, to]: a spike adds one of their rows.
//
// Every sum has a fixed order and no float is added atomically, so a run repeats bit for bit.
// Blocks are whole warps, and all 32 lanes reach every warp operation.
#pragma once

namespace spikepod {

using Index = long long;
using Count = unsigned long long;

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

// A sample's rows. `starts` holds each sample's first, and then the number of rows.
struct Span {
  int first, steps;

  __device__ __forceinline__ Span(const int* starts, int sample)
      : first(starts[sample]), steps(starts[sample + 1] - first) {}
  __device__ __forceinline__ Index row(int step) const { return Index(first) + step; }
};

__device__ __forceinline__ int lane() { return threadIdx.x % kWarp; }
__device__ __forceinline__ int warp() { return threadIdx.x / kWarp; }
__device__ __forceinline__ int warps() { return blockDim.x / kWarp; }

__device__ __forceinline__ unsigned vote(bool set) { return __ballot_sync(kAllLanes, set); }
__device__ __forceinline__ bool own_bit(unsigned word) { return word >> lane() & 1; }

// How many bits of `word` belong to lower lanes.
__device__ __forceinline__ int bits_below(unsigned word) {
  return __popc(word & ((1u << lane()) - 1));
}

// Every lane gets the result.
template <class T>
__device__ __forceinline__ T warp_sum(T x) {
  for (int step = kWarp / 2; step; step /= 2) x += __shfl_xor_sync(kAllLanes, x, step);
  return x;
}

__device__ __forceinline__ float warp_max(float x) {
  for (int step = kWarp / 2; step; step /= 2) x = fmaxf(x, __shfl_xor_sync(kAllLanes, x, step));
  return x;
}

// Calls use(load(i)) for i below `count`, in order. The loads of a batch share one wait for memory,
// in the last, short batch too, which plain unrolling would leave to run one by one.
template <int kBatch, class Load, class Use>
__device__ __forceinline__ void in_batches(int count, Load&& load, Use&& use) {
#pragma unroll 1
  for (int start = 0; start < count; start += kBatch) {
    decltype(load(0)) loaded[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (start + i < count) loaded[i] = load(start + i);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (start + i < count) use(loaded[i]);
    }
  }
}

// The dot product of two rows, by a whole warp.
template <int kBatch>
__device__ __forceinline__ float warp_dot(const float* a, const float* b, int pitch) {
  struct Pair {
    float4 a, b;
  };
  const float4* own_a = reinterpret_cast<const float4*>(a) + lane();
  const float4* own_b = reinterpret_cast<const float4*>(b) + lane();
  float sum = 0;
  in_batches<kBatch>(
      (pitch / 4 - lane() + kWarp - 1) / kWarp,
      [&](int i) { return Pair{own_a[i * kWarp], own_b[i * kWarp]}; },
      [&](Pair x) { sum += x.a.x * x.b.x + x.a.y * x.b.y + x.a.z * x.b.z + x.a.w * x.b.w; });
  return warp_sum(sum);
}

}  // namespace spikepod
