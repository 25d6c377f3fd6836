// The part of CUDA C++ that the kernels use, for a host compiler. See scheduler.cpp.
#pragma once

#include <math.h>

#include <cstring>
#include <type_traits>
#include <utility>

#include "scheduler.hpp"

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __shared__ static  // blocks run one at a time

// UBSan traps on a misaligned load, as a GPU would.
struct alignas(16) float4 {
  float x, y, z, w;
};

namespace host {

template <class To, class From>
To bit_cast(From from) {
  To to{};
  std::memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

template <class T>
T shuffle(unsigned lanes, T x, int from, int line) {
  return bit_cast<T>(exchange(lanes, bit_cast<Word>(x), line)[from]);
}

// A parameter's type as NumPy spells it, with * for a pointer. A struct is V and its size.
template <class T>
void describe(char*& out) {
  using Value = std::remove_cv_t<std::remove_pointer_t<T>>;
  if (std::is_pointer_v<T>) *out++ = '*';
  *out++ = std::is_floating_point_v<Value> ? 'f'
           : std::is_signed_v<Value>       ? 'i'
           : std::is_unsigned_v<Value>     ? 'u'
                                           : 'V';
  *out++ = '0' + sizeof(Value) / 10;
  *out++ = '0' + sizeof(Value) % 10;
  *out++ = ' ';
}

template <class... Parameters>
void signature(void (*)(Parameters...), char* out) {
  (describe<Parameters>(out), ...);
}

template <class... Parameters, size_t... kIndex>
void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<kIndex...>) {
  kernel(*static_cast<Parameters*>(arguments[kIndex])...);
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
  call(kernel, arguments, std::index_sequence_for<Parameters...>{});
}

}  // namespace host

#define HOST_EXPORT(kernel)                                                          \
  extern "C" void call_##kernel(void** arguments) { host::call(kernel, arguments); } \
  extern "C" void signature_##kernel(char* out) { host::signature(kernel, out); }

inline void __syncthreads(int line = __builtin_LINE()) { host::barrier(line); }

inline unsigned __ballot_sync(unsigned lanes, bool set, int line = __builtin_LINE()) {
  const host::Word* votes = host::exchange(lanes, set, line);
  unsigned word = 0;
  for (int lane = 0; lane < 32; ++lane) word |= votes[lane] << lane;
  return word;
}

template <class T>
T __shfl_xor_sync(unsigned lanes, T x, int bits, int line = __builtin_LINE()) {
  return host::shuffle(lanes, x, threadIdx.x % 32 ^ bits, line);
}

template <class T>
T __shfl_up_sync(unsigned lanes, T x, unsigned by, int line = __builtin_LINE()) {
  const unsigned lane = threadIdx.x % 32;
  return host::shuffle(lanes, x, lane < by ? lane : lane - by, line);
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned __float_as_uint(float x) { return host::bit_cast<unsigned>(x); }
inline float __uint_as_float(unsigned x) { return host::bit_cast<float>(x); }
inline void atomicMax(unsigned long long* to, unsigned long long x) { *to = *to < x ? x : *to; }
inline void atomicOr(unsigned* to, unsigned x) { *to |= x; }
inline void atomicAdd(unsigned long long* to, unsigned long long x) { *to += x; }
