// The readout. A block runs a sample: a thread for each unit while time passes, and a warp for each
// step where units are compared.
#include "readout.hpp"
#include "warp.cuh"

using namespace spikepod;

namespace {

// In place, by a whole warp.
__device__ __forceinline__ void softmax(float* x, int units) {
  float top = x[0], sum = 0;
  for (int unit = lane(); unit < units; unit += kWarp) top = fmaxf(top, x[unit]);
  top = warp_max(top);
  for (int unit = lane(); unit < units; unit += kWarp) sum += expf(x[unit] - top);
  sum = warp_sum(sum);
  for (int unit = lane(); unit < units; unit += kWarp) x[unit] = expf(x[unit] - top) / sum;
}

// One unit's steps, folded.
struct Fold {
  float total = 0, chosen = 0;

  __device__ __forceinline__ Fold(const ReadoutUnits& r, const float* u, int steps, int pitch) {
#pragma unroll 8
    for (int t = r.skip_steps; t < steps; ++t) {
      r.fold(total, chosen, r.term(u[Index(t) * pitch]), t);
    }
  }
};

}  // namespace

// history        (rows, pitch): u, or its softmax at the counted steps of `softmax_sum`
// values         (samples, outputs), or with kNone (rows, outputs)
// after, before  (samples, pitch): u to carry on and to start from, or null
extern "C" __global__ void readout_forward(float* history, float* __restrict__ values,
                                           float* __restrict__ after,
                                           const float* __restrict__ before,
                                           const int* __restrict__ starts,
                                           const float* __restrict__ current,
                                           const float* __restrict__ bias, ReadoutUnits r,
                                           int outputs, int pitch) {
  const Index sample = blockIdx.x;
  const Span span(starts, blockIdx.x);
  history += span.row(0) * pitch, current += span.row(0) * pitch;
  for (int unit = threadIdx.x; unit < outputs * r.group; unit += blockDim.x) {
    float u = before ? before[sample * pitch + unit] : 0;
#pragma unroll 8
    for (int t = 0; t < span.steps; ++t) {
      u = r.integrate(u, current[Index(t) * pitch + unit] + bias[unit], r.beta);
      history[Index(t) * pitch + unit] = u;
    }
    if (after) after[sample * pitch + unit] = u;
  }
  __syncthreads();
  if (r.reduce == Reduce::kSoftmaxSum) {
    for (int t = r.skip_steps + warp(); t < span.steps; t += warps()) {
      softmax(history + Index(t) * pitch, outputs * r.group);
    }
    __syncthreads();
  }
  const bool each_step = r.reduce == Reduce::kNone;
  values += (each_step ? span.row(0) : sample) * outputs;
  for (Index i = threadIdx.x; i < Index(each_step ? span.steps : 1) * outputs; i += blockDim.x) {
    const float* group = history + i / outputs * pitch + i % outputs * r.group;
    float sum = 0;
    for (const float* u = group; u < group + r.group; ++u) {
      sum += each_step ? r.term(*u) : Fold(r, u, span.steps, pitch).total;
    }
    values[i] = sum / r.divisor(span.steps);
  }
}

// dcurrent  (rows, pitch): ∂L/∂(W x + bias)
// dbias     each sample's gradient of the bias, `vector_floats` apart
// history   is overwritten
// dvalues   in the shape of `values`
extern "C" __global__ void readout_backward(float* __restrict__ dcurrent, float* __restrict__ dbias,
                                            float* history, const float* __restrict__ dvalues,
                                            const int* __restrict__ starts, ReadoutUnits r,
                                            int outputs, int pitch, int vector_floats) {
  const Index sample = blockIdx.x;
  const Span span(starts, blockIdx.x);
  const bool each_step = r.reduce == Reduce::kNone;
  const int units = outputs * r.group;
  const float share = 1 / r.divisor(span.steps);
  history += span.row(0) * pitch, dcurrent += span.row(0) * pitch;
  dvalues += (each_step ? span.row(0) : sample) * outputs;
  if (r.reduce == Reduce::kSoftmaxSum) {
    for (int t = r.skip_steps + warp(); t < span.steps; t += warps()) {
      float* p = history + Index(t) * pitch;
      float mean = 0;
      for (int unit = lane(); unit < units; unit += kWarp)
        mean += p[unit] * dvalues[unit / r.group];
      mean = warp_sum(mean);
      for (int unit = lane(); unit < units; unit += kWarp)
        p[unit] *= dvalues[unit / r.group] - mean;
    }
    __syncthreads();
  }
  for (int unit = threadIdx.x; unit < pitch; unit += blockDim.x) {
    const bool real = unit < units;
    const bool picks = real && (r.reduce == Reduce::kMax || r.reduce == Reduce::kLast);
    const float chosen = picks ? Fold(r, history + unit, span.steps, pitch).chosen : 0;
    const float* dvalue = dvalues + (real ? unit / r.group : 0);
    float du = 0, sum = 0;
#pragma unroll 8
    for (int t = span.steps - 1; t >= 0; --t) {
      if (real) {
        const float kept = history[Index(t) * pitch + unit];
        const float dtotal = r.reduce == Reduce::kSoftmaxSum ? kept : *dvalue;
        const float dterm =
            each_step ? dvalue[Index(t) * outputs] : r.fold_backward(dtotal, chosen, t);
        du = r.integrate_backward(du, kept, share * dterm, r.beta);
      }
      dcurrent[Index(t) * pitch + unit] = r.gain * du;
      sum += r.gain * du;
    }
    dbias[sample * vector_floats + unit] = sum;
  }
}
