// For the CPU device: what NVRTC knows by itself, and generated code has no use for.
#ifndef __CUDACC_RTC__
#define __CUDACC__ 1
#define __host__
extern "C" int dprintf(int, const char*, ...);
#define assert(test) ((test) ? void() : (dprintf(2, "%s:%d: Assertion `%s` failed.\n", __FILE__, __LINE__, #test), __trap()))

typedef unsigned long size_t;
typedef long ptrdiff_t;
constexpr int warpSize = 32;
// `extern __shared__` arrays are linked to this, so it must exist.
[[gnu::used]] static void* cufo_keep_dynamic_shared() { return cufo_dynamic_shared; }

namespace cufo_c {

template <class A, class B> auto min(A a, B b) -> decltype(a + b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) -> decltype(a + b) { return b > a || a != a ? b : a; }
template <class T> T abs(T x) { return x > 0 ? x : 0 - x; }
template <class T> T __ldg(const T* address) { return *address; }
template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class A, class B> auto pow(A a, B b) -> decltype(a * b * 1.0f) { return ::pow(double(a), double(b)); }
template <class T> void sincos(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }
inline void sincosf(float x, float* sine, float* cosine) { sincos(x, sine, cosine); }
inline float __powf(float x, float y) { return powf(x, y); }
#define CUFO_FAST(name) inline float __##name(float x) { return name(x); }
CUFO_FAST(expf) CUFO_FAST(logf) CUFO_FAST(log10f) CUFO_FAST(sinf) CUFO_FAST(cosf) CUFO_FAST(tanf)

inline void __syncwarp() { ::__syncwarp(~0u); }
inline int __any_sync(unsigned mask, int test) { return __ballot_sync(mask, test) != 0; }
inline int __all_sync(unsigned mask, int test) { return __ballot_sync(mask, !test) == 0; }

// CUDA's atomics convert the value, as in `atomicAdd(&unsigned_count, 1)`.
#define CUFO_CONVERTING(name) \
  template <class T, class V> T name(T* address, V value) { return ::name<T>(address, T(value)); }
CUFO_CONVERTING(atomicAdd) CUFO_CONVERTING(atomicExch) CUFO_CONVERTING(atomicMax) CUFO_CONVERTING(atomicMin)
CUFO_CONVERTING(atomicAnd) CUFO_CONVERTING(atomicOr) CUFO_CONVERTING(atomicXor) CUFO_CONVERTING(atomicInc)
template <class T, class V> T atomicSub(T* address, V value) { return ::atomicAdd<T>(address, -T(value)); }
template <class T, class C, class V> T atomicCAS(T* address, C old, V value) {
  return ::atomicCAS<T>(address, T(old), T(value));
}

#define CUFO_VECTORS(name, T)                                          \
  struct name##2 { T x, y; };                                          \
  struct name##3 { T x, y, z; };                                       \
  struct name##4 { T x, y, z, w; };                                    \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }           \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }   \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
CUFO_VECTORS(int, int) CUFO_VECTORS(uint, unsigned) CUFO_VECTORS(float, float) CUFO_VECTORS(double, double)

}  // namespace cufo_c

using namespace cufo_c;
#endif
