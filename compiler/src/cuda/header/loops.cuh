
// ---- Loops ----

namespace cufo {

// Unsigned, so that bounds far apart cannot overflow.
template <class T> CUFO_INLINE Bits<T> count_trips(T first, T last, T step) {
  if (step > 0) return last < first ? 0 : Bits<T>(Bits<T>(last) - Bits<T>(first)) / Bits<T>(step) + 1;
  return last > first ? 0 : Bits<T>(Bits<T>(first) - Bits<T>(last)) / Bits<T>(-step) + 1;
}
CUFO_INLINE int64 trips(int64 first, int64 last, int64 step) { return int64(count_trips(first, last, step)); }

// A `do` loop, whose trip count is fixed on entry.
template <class T> struct Counter {
  Bits<T> trips;
  T step;
  CUFO_INLINE void advance(T& variable) { trips--, variable += step; }
};

template <class T>
CUFO_INLINE Counter<T> start(T& variable, typename Same<T>::type first, typename Same<T>::type last, typename Same<T>::type step) {
  variable = first;
  return {count_trips(first, last, step), step};
}

// What ends each of the ranges here, which are their own iterators.
struct Done {};

// The same as a range, for a variable that ends with its loop.
template <class T> struct Range {
  T value;
  Counter<T> counter;

  CUFO_INLINE Range(T first, T last, T step = 1) : value(first), counter{count_trips(first, last, step), step} {}
  CUFO_INLINE Range begin() const { return *this; }
  CUFO_INLINE Done end() const { return {}; }
  CUFO_INLINE bool operator!=(Done) const { return counter.trips > 0; }
  CUFO_INLINE T operator*() const { return value; }
  CUFO_INLINE void operator++() { counter.advance(value); }
};

// A parallel loop, as the launch describes it.
struct Loop { int64 first, step, trips; };

// This thread's share of a parallel loop along one axis of the grid. Any grid covers every trip.
template <class Index, int Along, bool IsCovered = false> struct Spread {
  int64 first;
  Index step, trips, trip;

  template <class Triple> static CUFO_INLINE Index along(const Triple& triple) {
    return Index(Along == 0 ? triple.x : Along == 1 ? triple.y : triple.z);
  }
  CUFO_INLINE Spread(const Loop& loop, int64 step = 1) : first(loop.first), step(Index(step)), trips(Index(loop.trips)) {
    trip = Along > 2 ? 0 : along(blockIdx) * along(blockDim) + along(threadIdx);
  }
  CUFO_INLINE Spread begin() const { return *this; }
  CUFO_INLINE Done end() const { return {}; }
  CUFO_INLINE bool operator!=(Done) const { return trip < trips; }
  CUFO_INLINE const Spread& operator*() const { return *this; }
  template <class T> CUFO_INLINE operator T() const { return T(T(first) + trip * step); }
  CUFO_INLINE void operator++() {
    if constexpr (IsCovered) trip = trips;
    else trip += Along > 2 ? 1 : along(gridDim) * along(blockDim);
  }
};

// The same where the tuned form is only launched with a thread for every trip, so that no loop is left in it.
template <class Index, int Along> using OneTrip = Spread<Index, Along, sizeof(Index) == sizeof(int)>;

}  // namespace cufo
