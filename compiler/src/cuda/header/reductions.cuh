
// ---- Reductions ----

namespace cufo {

#define CUFO_OPERATION(Name, start, fold)                                    \
  struct Name {                                                              \
    template <class T> static CUFO_INLINE T identity() { return start; }     \
    template <class T> static CUFO_INLINE T apply(T a, T b) { return fold; } \
  };

template <class T> CUFO_INLINE T highest() {
  if constexpr (is_real<T>) return infinity<T>();
  else return shiftr(T(-1), 1);
}

CUFO_OPERATION(Sum, convert<T>(0), T(a + b))
CUFO_OPERATION(Product, convert<T>(1), T(a * b))
CUFO_OPERATION(Max, T(-highest<T>() - 1), max(a, b))
CUFO_OPERATION(Min, highest<T>(), min(a, b))
CUFO_OPERATION(BitAnd, T(-1), iand(a, b))
CUFO_OPERATION(BitOr, T(0), ior(a, b))
CUFO_OPERATION(BitXor, T(0), ieor(a, b))
CUFO_OPERATION(And, T(true), T(a && b))
CUFO_OPERATION(Or, T(false), T(a || b))
CUFO_OPERATION(Eqv, T(true), T(!a == !b))
CUFO_OPERATION(Neqv, T(false), T(!a != !b))

// The intrinsics that fold an array: `element` gives the one at the subscripts, which go in array element order.
template <class Operation, class Index, int Dim, class T, int Rank, class Element, class... Outer>
CUFO_INLINE void fold(T& total, const Bounds (&bounds)[Rank], Element element, Outer... outer) {
  if constexpr (Dim == 0) total = Operation::apply(total, T(element(outer...)));
  else for (Index at = Index(bounds[Dim - 1].lower); at <= Index(bounds[Dim - 1].upper); at++)
    fold<Operation, Index, Dim - 1>(total, bounds, element, at, outer...);
}

template <class T> CUFO_INLINE T huge() {
  if constexpr (is_real<T>) return T(sizeof(T) == 4 ? 3.4028234663852886e38 : 1.7976931348623157e308);
  else return highest<T>();
}

#define CUFO_FOLD(name, Operation, start)                                    \
  template <class T, class Index, int Rank, class Element>                   \
  CUFO_INLINE T name(const Bounds (&bounds)[Rank], Element element) {        \
    T total = start;                                                         \
    fold<Operation, Index, Rank>(total, bounds, element);                    \
    return total;                                                            \
  }

CUFO_FOLD(sum, Sum, Sum::identity<T>())
CUFO_FOLD(product, Product, Product::identity<T>())
CUFO_FOLD(maxval, Max, T(-huge<T>() - !is_real<T>))
CUFO_FOLD(minval, Min, huge<T>())
CUFO_FOLD(any, Or, T(false))
CUFO_FOLD(all, And, T(true))

// Scratch space for one reduction, and the value that the variable had before the loop.
// If the result goes straight into the variable, that has the value instead.
template <class T> struct Reduction {
  T* partials;
  unsigned* finished;
  T* result;
  int64 is_in_place;
  T initial;
};

template <class T> CUFO_INLINE T lane_above(T value, int delta) { return T(__shfl_down_sync(~0u, value, delta)); }
template <class T> CUFO_INLINE complex<T> lane_above(complex<T> z, int delta) { return {lane_above(z.re, delta), lane_above(z.im, delta)}; }
// Reads what another block wrote, past this one's cache.
template <class T> CUFO_INLINE T fresh(const T& value) { return const_cast<const volatile T&>(value); }
template <class T> CUFO_INLINE complex<T> fresh(const complex<T>& z) { return {fresh(z.re), fresh(z.im)}; }

// The first of `lanes` lanes gets the fold of all their values. All lanes that the warp has must come here.
template <class Operation, class T> CUFO_INLINE T reduce_warp(T value, int lane, int lanes) {
#pragma unroll
  for (int delta = 16; delta > 0; delta /= 2) {
    const T other = lane_above(value, delta);
    if (lane + delta < lanes) value = Operation::apply(value, other);
  }
  return value;
}

// The first of a block's threads gets the fold of all their values.
template <class Operation, class T> CUFO_INLINE T reduce_block(T value, int thread, int threads) {
  __shared__ T warps[32];
  const int lane = thread & 31, count = (threads + 31) >> 5;
  value = reduce_warp<Operation>(value, lane, min(32, threads - (thread - lane)));
  if (lane == 0) warps[thread >> 5] = value;
  __syncthreads();
  if (thread < 32) value = reduce_warp<Operation>(thread < count ? warps[thread] : value, lane, count);
  return value;
}

// Each block leaves its total, and the last one to finish folds these in a fixed order,
// so the result is the same on every run.
template <class Operation, class T> CUFO_INLINE void reduce(const Reduction<T>& total, T value) {
  const int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  const int threads = blockDim.x * blockDim.y * blockDim.z;
  const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
  bool last = false;
  value = reduce_block<Operation>(value, thread, threads);
  if (thread == 0) {
    total.partials[blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z)] = value;
    __threadfence();
    // This also wraps the count back to zero for the next launch.
    last = atomicInc(total.finished, blocks - 1) == blocks - 1;
  }
  if (!__syncthreads_or(last)) return;
  value = Operation::template identity<T>();
  for (unsigned block = thread; block < blocks; block += threads) value = Operation::apply(value, fresh(total.partials[block]));
  value = reduce_block<Operation>(value, thread, threads);
  if (thread == 0) *total.result = Operation::apply(total.is_in_place ? *total.result : total.initial, value);
  __syncthreads();
}

}  // namespace cufo
