
// ---- OpenACC: loops that gangs and their lanes share, private arrays, and atomics ----

namespace cufo {

CUFO_INLINE int lane_number() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
CUFO_INLINE int lane_count() { return blockDim.x * blockDim.y * blockDim.z; }
CUFO_INLINE int64 block_number() { return blockIdx.x + int64(gridDim.x) * (blockIdx.y + int64(gridDim.y) * blockIdx.z); }
CUFO_INLINE int64 block_count() { return int64(gridDim.x) * gridDim.y * gridDim.z; }
CUFO_INLINE int64 thread_number() { return block_number() * lane_count() + lane_number(); }
CUFO_INLINE bool is_leader() { return threadIdx.x == 0; }

// Who shares the trips of a nest. Such a kernel's grid and blocks have one dimension.
struct Threads {
  static CUFO_INLINE int64 own() { return int64(blockIdx.x) * blockDim.x + threadIdx.x; }
  static CUFO_INLINE int64 all() { return int64(gridDim.x) * blockDim.x; }
};
struct Gangs {
  static CUFO_INLINE int64 own() { return blockIdx.x; }
  static CUFO_INLINE int64 all() { return gridDim.x; }
};
struct Lanes {
  static CUFO_INLINE int64 own() { return threadIdx.x; }
  static CUFO_INLINE int64 all() { return blockDim.x; }
};

CUFO_INLINE Loop over(int64 first, int64 last) { return {first, 1, last < first ? 0 : last - first + 1}; }
CUFO_INLINE Loop over(int64 first, int64 last, int64 step) { return {first, step, trips(first, last, step)}; }

// One member's share of a nest of loops. Neighbouring members get neighbouring trips of the first loop.
template <class Team, int Depth = 1> struct Share {
  Loop loops[Depth];
  int64 trip, trips;

  template <class... Loops> CUFO_INLINE Share(Loops... all) : loops{all...}, trip(Team::own()), trips((... * all.trips)) {}

  CUFO_INLINE Share begin() const { return *this; }
  CUFO_INLINE Done end() const { return {}; }
  CUFO_INLINE bool operator!=(Done) const { return trip < trips; }
  CUFO_INLINE void operator++() { trip += Team::all(); }

  // The variable of one loop, or those of all by their depths.
  struct Trip { int64 of[Depth]; };
  CUFO_INLINE auto operator*() const {
    Trip values;
    int64 rest = trip;
#pragma unroll
    for (int depth = 0; depth < Depth; depth++) {
      const Loop& loop = loops[depth];
      const int64 next = depth + 1 == Depth ? 0 : trips >> 32 ? rest / loop.trips : unsigned(rest) / unsigned(loop.trips);
      values.of[depth] = loop.first + (rest - next * loop.trips) * loop.step;
      rest = next;
    }
    if constexpr (Depth == 1) return values.of[0];
    else return values;
  }
};

// Every lane gets the fold of all their values.
template <class Operation, class T> CUFO_INLINE T sync_fold(Operation, T value) {
  __shared__ T total;
  value = reduce_block<Operation>(value, threadIdx.x, blockDim.x);
  if (is_leader()) total = value;
  __syncthreads();
  value = total;
  __syncthreads();
  return value;
}

// Gives each lane that has its own copy of a scalar the leader's value.
template <class T> CUFO_INLINE void sync_broadcast(T* scalar) {
  __shared__ Bits<char> bytes[sizeof(T)];
  __shared__ T* leaders;
  if (is_leader() && (leaders = scalar)) memcpy(bytes, scalar, sizeof(T));
  __syncthreads();
#ifdef CUFO_EMULATED
  const bool is_own = scalar != leaders;
#else
  const bool is_own = scalar && !__isGlobal(scalar) && !__isShared(scalar);
#endif
  if (is_own) memcpy(scalar, bytes, sizeof(T));
  __syncthreads();
}

// ---- Private arrays ----

// The copies lie one after another.
template <class T, int Rank, class Index> CUFO_INLINE auto copy_of(const Array<T, Rank, Index>& first, int64 owner) {
  return first.template over<T, Index>(first.data + owner * length_of(first));
}

// The element at a place in array element order.
template <class T, int Rank, class Index> CUFO_INLINE T& element_at(const Array<T, Rank, Index>& array, int64 place) {
  int64 offset = 0;
#pragma unroll
  for (int d = 0; d < Rank - 1; d++) offset += place % array.extent[d] * array.strides[d], place /= array.extent[d];
  return array.first()[offset + place * array.strides[Rank - 1]];
}

template <class To, class T> CUFO_INLINE void fill_with(const To& copy, T value) {
  for (int64 at = 0; at < length_of(copy); at++) stored(copy.first()[at]) = value;
}

template <class To, class From> CUFO_INLINE void fill_from(const To& copy, const From& original, bool is_shared) {
  for (int64 at = is_shared ? threadIdx.x : 0; at < length_of(copy); at += is_shared ? blockDim.x : 1)
    stored(copy.first()[at]) = element_at(original, at);
}

// Folds every thread's copy into an array, in a fixed order. A count of the finished blocks lies before the copies.
template <class Total, class T, int Rank, class Index, class Operation>
CUFO_INLINE void sync_fold_copies(const Total& total, const Array<T, Rank, Index>& copies, Operation) {
  const int64 length = length_of(copies), stride = lane_count() * length;
  const T identity = Operation::template identity<T>();
  T* const own = copies.first() + block_number() * stride;
  __syncthreads();
  for (int64 at = lane_number(); at < length; at += lane_count())
    for (int lane = 1; lane < lane_count(); lane++) own[at] = Operation::apply(own[at], own[lane * length + at]);
  __threadfence();
  __syncthreads();
  const unsigned others = block_count() - 1;
  if (!__syncthreads_or(lane_number() == 0 && atomicInc((unsigned*)copies.first() - 1, others) == others)) return;
  for (int64 at = lane_number(); at < length; at += lane_count()) {
    T value = identity;
    for (int64 block = 0; block <= others; block++) value = Operation::apply(value, fresh(copies.first()[block * stride + at]));
    // An element that nothing has touched may not be on the device.
    if (value != identity) element_at(total, at) = Operation::apply(element_at(total, at), value);
  }
}

// ---- The atomic directive ----

template <class T> CUFO_INLINE T atomic_read(const T& memory) { return fresh(memory); }

// Stores `value` if `memory` still holds `old`, and otherwise gives `old` what it holds.
template <class T> CUFO_INLINE bool atomic_replace(T& memory, T& old, T value) {
  using Word = Bits<T>;
  if constexpr (sizeof(T) >= 4) {
    const Word expected = transfer<Word>(old), seen = atomicCAS((Word*)&memory, expected, transfer<Word>(value));
    old = transfer<T>(seen);
    return seen == expected;
  } else {
    unsigned* const word = (unsigned*)(loc(&memory) & -4);
    const int shift = 8 * (loc(&memory) & 3);
    const unsigned others = fresh(*word) & ~(unsigned(Word(-1)) << shift), expected = others | unsigned(Word(old)) << shift;
    const unsigned seen = atomicCAS(word, expected, others | unsigned(Word(value)) << shift);
    if (seen != expected) old = T(seen >> shift);
    return seen == expected;
  }
}

}  // namespace cufo
