// One vector type for whichever instruction set this file is compiled for. Only this file and
// packing.hpp name an instruction.
#pragma once

#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)
#pragma GCC diagnostic push
#if !defined(__clang__)  // GCC 12 warns of its own AVX-512 intrinsics
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define SPIKEPOD_SIMD static inline __attribute__((always_inline))
#define SPIKEPOD_UNROLL _Pragma("GCC unroll 16")

namespace spikepod {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

// Neurons lie in slabs of 64: one slab's spikes are a word, and its weights fit the L2 cache.
constexpr int kSlab = 64;
constexpr int kVectors = kSlab / kLanes;
constexpr bool kMaskRegisters = kLanes == 16;  // or else a mask takes up a vector's
// With AVX2, the loads of a few rows fill the processor's queues, so it pays to ask for later ones.
// With AVX-512, prefetching has shown no gain.
constexpr bool kFetchesAhead = kLanes == 8;
using Bits = uint64_t;

typedef float Vec __attribute__((vector_size(4 * kLanes)));
typedef int32_t IntVec __attribute__((vector_size(4 * kLanes)));

SPIKEPOD_SIMD Vec splat(float x) { return x - Vec{}; }
SPIKEPOD_SIMD Vec load(const float* from) {
  typedef float Loose __attribute__((vector_size(4 * kLanes), aligned(4)));
  return *reinterpret_cast<const Loose*>(from);
}
SPIKEPOD_SIMD void store(float* to, Vec x) {
  typedef float Loose __attribute__((vector_size(4 * kLanes), aligned(4)));
  *reinterpret_cast<Loose*>(to) = x;
}
// Stores past the caches, to an aligned vector that will not be read soon. Other threads may read
// it after `end_streams`.
SPIKEPOD_SIMD void stream(float* to, Vec x) {
#if defined(__AVX512F__)
  _mm512_stream_ps(to, x);
#elif defined(__AVX2__)
  _mm256_stream_ps(to, x);
#else
  store(to, x);
#endif
}
SPIKEPOD_SIMD void end_streams() {
#if defined(__AVX2__)
  _mm_sfence();
#endif
}
// For a value with two uses, which the compiler would otherwise load twice.
SPIKEPOD_SIMD Vec load_once(const float* from) {
  Vec x = load(from);
#if defined(__x86_64__)
  asm("" : "+v"(x));
#endif
  return x;
}
// For an address that a loop steps on, where GCC would keep one for each of its offsets.
template <class Item>
SPIKEPOD_SIMD Item* in_register(Item* address) {
  asm("" : "+r"(address));
  return address;
}
// With 16 registers: has a sum done where it stands. GCC would put it off, and spill its terms.
SPIKEPOD_SIMD Vec by_now(Vec x) {
#if defined(__x86_64__) && !defined(__AVX512F__)
  asm volatile("" : "+v"(x));
#endif
  return x;
}
// Likewise: has what lies there loaded anew, where GCC would keep it in registers.
template <class Item>
SPIKEPOD_SIMD Item* in_memory(Item* address) {
#if defined(__x86_64__) && !defined(__AVX512F__)
  asm volatile("" : "+r"(address));
#endif
  return address;
}
SPIKEPOD_SIMD Vec magnitude(Vec x) { return (Vec)((IntVec)x & 0x7fffffff); }
SPIKEPOD_SIMD Vec larger(Vec a, Vec b) { return a > b ? a : b; }  // b, if a is NaN

// `Mask` has a flag for each lane; `mask_of` and `bits_of` convert it from and to a word's low
// bits.
#if defined(__AVX512F__)

using Mask = __mmask16;
SPIKEPOD_SIMD Mask above(Vec a, Vec b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
SPIKEPOD_SIMD Mask above(Mask among, Vec a, Vec b) {
  return _mm512_mask_cmp_ps_mask(among, a, b, _CMP_GT_OQ);
}
SPIKEPOD_SIMD Vec when(Mask mask, Vec x) { return _mm512_maskz_mov_ps(mask, x); }
SPIKEPOD_SIMD Vec unless(Mask mask, Vec x) { return _mm512_mask_mov_ps(x, mask, Vec{}); }
SPIKEPOD_SIMD Mask mask_of(Bits bits) { return static_cast<Mask>(bits); }
SPIKEPOD_SIMD Bits bits_of(Mask mask) { return mask; }
SPIKEPOD_SIMD Vec square_root(Vec x) { return _mm512_sqrt_ps(x); }
SPIKEPOD_SIMD float sum(Vec x) { return _mm512_reduce_add_ps(x); }

#else

using Mask = IntVec;
SPIKEPOD_SIMD Mask above(Vec a, Vec b) { return a > b; }
SPIKEPOD_SIMD Mask above(Mask among, Vec a, Vec b) { return among & (a > b); }
SPIKEPOD_SIMD Vec when(Mask mask, Vec x) { return (Vec)(mask & (IntVec)x); }
SPIKEPOD_SIMD Vec unless(Mask mask, Vec x) { return (Vec)(~mask & (IntVec)x); }
#if defined(__AVX2__)
constexpr IntVec kLaneBits = {1, 2, 4, 8, 16, 32, 64, 128};
#else
constexpr IntVec kLaneBits = {1, 2, 4, 8};
#endif
SPIKEPOD_SIMD Mask mask_of(Bits bits) {
  return (kLaneBits & static_cast<int32_t>(bits)) == kLaneBits;
}

#if defined(__AVX2__)
SPIKEPOD_SIMD Bits bits_of(Mask mask) { return unsigned(_mm256_movemask_ps((Vec)mask)); }
SPIKEPOD_SIMD Vec square_root(Vec x) { return _mm256_sqrt_ps(x); }
SPIKEPOD_SIMD float sum(Vec x) {
  __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
  half += _mm_movehl_ps(half, half);
  return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}
#elif defined(__aarch64__)
SPIKEPOD_SIMD Bits bits_of(Mask mask) { return vaddvq_s32((int32x4_t)(mask & kLaneBits)); }
SPIKEPOD_SIMD Vec square_root(Vec x) { return (Vec)vsqrtq_f32((float32x4_t)x); }
SPIKEPOD_SIMD float sum(Vec x) { return vaddvq_f32((float32x4_t)x); }
#else
SPIKEPOD_SIMD Bits bits_of(Mask mask) {
#if defined(__x86_64__)
  return unsigned(_mm_movemask_ps((Vec)mask));
#else
  return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
#endif
}
SPIKEPOD_SIMD Vec square_root(Vec x) {
  for (int i = 0; i < kLanes; ++i) x[i] = __builtin_sqrtf(x[i]);
  return x;
}
SPIKEPOD_SIMD float sum(Vec x) { return (x[0] + x[2]) + (x[1] + x[3]); }
#endif

#endif

SPIKEPOD_SIMD Vec select(Mask mask, Vec yes, Vec no) {
#if defined(__AVX512F__)
  return _mm512_mask_mov_ps(no, mask, yes);
#elif defined(__AVX2__)
  return _mm256_blendv_ps(no, yes, (Vec)mask);
#else
  return (Vec)((IntVec)when(mask, yes) | (IntVec)unless(mask, no));
#endif
}

// Hides the comparison that made a mask, or GCC would blend by it where an AND will do.
SPIKEPOD_SIMD Mask opaque(Mask mask) {
#if defined(__x86_64__) && !defined(__AVX512F__)
  asm("" : "+v"(mask));
#endif
  return mask;
}

// Stores some lanes of x, where the memory holds `old`.
SPIKEPOD_SIMD void store_where(Mask mask, float* to, Vec x, [[maybe_unused]] Vec old) {
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, mask, x);
#else
  store(to, select(mask, x, old));
#endif
}

// A word's flags from `lane` on. With a constant lane, this takes fewer instructions than
// `mask_of`.
SPIKEPOD_SIMD Mask mask_at(Bits word, int lane) {
#if defined(__AVX512F__)
  return mask_of(word >> lane);
#else
  const IntVec own = kLaneBits << lane % 32;
  return (own & static_cast<int32_t>(word >> lane / 32 * 32)) == own;
#endif
}

// The same from memory. GCC would go by a general register, which costs the vector units a turn.
SPIKEPOD_SIMD Mask load_mask(const Bits* word, int lane) {
#if defined(__AVX512F__)
  Mask mask;
  asm("kmovw %1, %0" : "=k"(mask) : "m"(reinterpret_cast<const char (*)[2]>(word)[lane / kLanes]));
  return mask;
#else
  return mask_at(*word, lane);
#endif
}

// A sweep takes a strand of four vectors through time, whose states fit any processor's registers.
constexpr int kStrand = 4 * kLanes;

// Sets a word's flags for the strand that begins at `lane`.
SPIKEPOD_SIMD void store_masks(Bits* word, int lane, const Mask* four) {
#if defined(__AVX512F__)
  SPIKEPOD_UNROLL for (int q = 0; q < 4; ++q) {
    asm("kmovw %1, %0"
        : "=m"(reinterpret_cast<char (*)[2]>(word)[lane / kLanes + q])
        : "k"(four[q]));
  }
#elif defined(__AVX2__)
  const __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)four[0], (__m256i)four[1]),
                                           _mm256_packs_epi32((__m256i)four[2], (__m256i)four[3]));
  const uint32_t flags = _mm256_movemask_epi8(
      _mm256_permutevar8x32_epi32(bytes, (__m256i)IntVec{0, 4, 1, 5, 2, 6, 3, 7}));
  __builtin_memcpy(reinterpret_cast<char*>(word) + lane / 8, &flags, sizeof flags);
#else
  uint16_t flags = 0;
  SPIKEPOD_UNROLL for (int q = 0; q < 4; ++q) flags |= bits_of(four[q]) << q * kLanes;
  __builtin_memcpy(reinterpret_cast<char*>(word) + lane / 8, &flags, sizeof flags);
#endif
}

// The other way. Each mask is made where it is used, as there are few registers for them.
class StrandMasks {
 public:
#if defined(__AVX512F__)
  StrandMasks(const Bits* word, int lane) : word_(word), lane_(lane) {}
  __attribute__((always_inline)) Mask operator[](int q) const {
    return load_mask(word_, lane_ + q * kLanes);
  }

 private:
  const Bits* word_;
  int lane_;
#else
  StrandMasks(const Bits* word, int lane) {
    __builtin_memcpy(&flags_, reinterpret_cast<const char*>(word) + lane / 8, kStrand / 8);
  }
  __attribute__((always_inline)) Mask operator[](int q) const {
    return mask_at(flags_, q * kLanes);
  }

 private:
  uint32_t flags_ = 0;
#endif
};

// In each four lanes: a₀ + a₁, a₂ + a₃, b₀ + b₁ and b₂ + b₃.
SPIKEPOD_SIMD Vec add_pairs(Vec a, Vec b) {
#if defined(__AVX512F__)
  return _mm512_shuffle_ps(a, b, 0x88) + _mm512_shuffle_ps(a, b, 0xdd);
#elif defined(__AVX2__)
  return _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd);
#else
  return Vec{a[0], a[2], b[0], b[2]} + Vec{a[1], a[3], b[1], b[3]};
#endif
}

typedef float Quad __attribute__((vector_size(16), aligned(4)));

// In each four lanes: a₀ + a₂, a₁ + a₃, b₀ + b₂ and b₁ + b₃.
SPIKEPOD_SIMD Vec add_alternate(Vec a, Vec b) {
#if defined(__AVX512F__)
  return select(0xcccc, b, a) + _mm512_shuffle_ps(a, b, 0x4e);
#elif defined(__AVX2__)
  return _mm256_blend_ps(a, b, 0xcc) + _mm256_shuffle_ps(a, b, 0x4e);
#else
  return Vec{a[0], a[1], b[0], b[1]} + Vec{a[2], a[3], b[2], b[3]};
#endif
}

// The sum of each of four vectors, from two that have had either of those additions.
SPIKEPOD_SIMD Quad four_sums(Vec first, Vec second) {
  const Vec x = add_pairs(first, second);
#if defined(__AVX512F__)
  const __m256 half = _mm512_castps512_ps256(x) + _mm512_extractf32x8_ps(x, 1);
  return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
#elif defined(__AVX2__)
  return _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
#else
  return x;
#endif
}
SPIKEPOD_SIMD Quad four_sums(const Vec* four) {
  return four_sums(add_pairs(four[0], four[1]), add_pairs(four[2], four[3]));
}

// Zeros all but the first `count` lanes, of 0 to 4.
SPIKEPOD_SIMD Quad first_lanes(Quad x, size_t count) {
  typedef int32_t Keep __attribute__((vector_size(16), aligned(4)));
  static const int32_t kWindow[] = {-1, -1, -1, -1, 0, 0, 0, 0};
  return (Quad)((Keep)x & *reinterpret_cast<const Keep*>(kWindow + 4 - count));
}

// exp(−x) for x ≥ 0, to about one part in 10⁷: 2ⁿ times a Taylor series in the remainder.
SPIKEPOD_SIMD Vec exp_minus(Vec x) {
  const Mask vanishes = above(x, splat(87.0f));
  x = -unless(vanishes, x);
  const Vec shifted = x * 1.44269504f + 12582912.0f;  // 1.5 · 2²³: leaves n in the low bits
  const Vec n = shifted - 12582912.0f;
  const Vec r = (x - n * 0.693359375f) + n * 2.12194440e-4f;
  Vec series = splat(1.0f);
  SPIKEPOD_UNROLL for (int k = 7; k > 0; --k) series = 1.0f + series * (r * (1.0f / k));
  return unless(vanishes, series * (Vec)((((IntVec)shifted + 127) & 0xff) << 23));
}

// A float16 weight. Without conversion instructions it is a float32 that holds the rounded value.
#if defined(__AVX512F__)
using Half = uint16_t;
SPIKEPOD_SIMD Vec load(const Half* from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}
SPIKEPOD_SIMD void store_half(Half* to, Vec x) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtps_ph(x, 0));
}
#elif defined(__AVX2__)
using Half = uint16_t;
SPIKEPOD_SIMD Vec load(const Half* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
SPIKEPOD_SIMD void store_half(Half* to, Vec x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(x, 0));
}
#elif defined(__aarch64__)
using Half = uint16_t;
SPIKEPOD_SIMD Vec load(const Half* from) {
  return (Vec)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}
SPIKEPOD_SIMD void store_half(Half* to, Vec x) {
  vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)x)));
}
#else
using Half = float;
SPIKEPOD_SIMD void store_half(Half* to, Vec x) {
  // Adding 2¹³ times the leading bit's value pushes out all but float16's eleven bits.
  const Vec size = magnitude(x), leading = (Vec)((IntVec)x & 0x7f800000), least = splat(0x1p-14f);
  const Vec lift = select(above(leading, least), leading, least) * 0x1p13f;
  const Mask overflows = above(size, splat(65519.996f));
  const Vec rounded = select(overflows, splat(__builtin_inff()), (size + lift) - lift);
  store(to, (Vec)((IntVec)rounded | ((IntVec)x ^ (IntVec)size)));
}
#endif

// Treats denormal numbers as zero on this thread while it lives. Decaying states and gradients
// breed them, and each would cost a hundred cycles.
class FlushDenormals {
 public:
#if defined(__x86_64__)
  FlushDenormals() : saved_(_mm_getcsr()) { _mm_setcsr(saved_ | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_;
#elif defined(__aarch64__)
  FlushDenormals() {
    asm volatile("mrs %0, fpcr" : "=r"(saved_));
    asm volatile("msr fpcr, %0" : : "r"(saved_ | 1 << 24));
  }
  ~FlushDenormals() { asm volatile("msr fpcr, %0" : : "r"(saved_)); }

 private:
  uint64_t saved_;
#else
  FlushDenormals() {}
#endif
};

// These two ask for memory to be brought into the L1 cache, and into the L2 cache.
SPIKEPOD_SIMD void prefetch_line(const void* item) {
  __builtin_prefetch(item);
  asm volatile("");  // or GCC drops a loop or a function that only prefetches
}
SPIKEPOD_SIMD void prefetch_bytes(const void* first, size_t count) {
  for (size_t i = 0; i < count; i += 64) {
    __builtin_prefetch(static_cast<const char*>(first) + i, 0, 2);
    asm volatile("");
  }
}

// The same by loads, for a long run, of whose prefetches a processor would drop some.
SPIKEPOD_SIMD void touch_bytes(const void* first, size_t count) {
  for (size_t i = 0; i < count; i += 64) static_cast<const volatile char*>(first)[i];
}

// Anything, for a word of zeros.
SPIKEPOD_SIMD unsigned lowest_bit(Bits bits) {
#if defined(__BMI__)
  return _tzcnt_u64(bits);
#else
  return __builtin_ctzll(bits | Bits{1} << 63);
#endif
}

// Tells the core that this is a wait loop.
SPIKEPOD_SIMD void relax() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace spikepod
