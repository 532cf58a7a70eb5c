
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

// A parallel loop, as the launch describes it.
struct Loop { int64 first, step, trips; };

// This thread's share of a parallel loop along one axis of the grid. Any grid covers every trip.
template <class Index, int Along> struct Spread {
  int64 first;
  Index step, trips, trip;

  template <class Triple> static CUFO_INLINE Index along(const Triple& triple) {
    return Index(Along == 0 ? triple.x : Along == 1 ? triple.y : triple.z);
  }
  CUFO_INLINE Spread(const Loop& loop, int64 step) : first(loop.first), step(Index(step)), trips(Index(loop.trips)) {
    trip = Along > 2 ? 0 : along(blockIdx) * along(blockDim) + along(threadIdx);
  }
  template <class T> CUFO_INLINE bool gives(T& variable) const {
    if (trip >= trips) return false;
    variable = T(T(first) + trip * step);
    return true;
  }
  CUFO_INLINE void advance() { trip += Along > 2 ? 1 : along(gridDim) * along(blockDim); }
};

// The same where the tuned form is only launched with a thread for every trip, so that no loop is left in it.
template <class Index, int Along> struct OneTrip : Spread<Index, Along> {
  CUFO_INLINE OneTrip(const Loop& loop, int64 step) : Spread<Index, Along>(loop, step) {}
  CUFO_INLINE void advance() {
    if constexpr (sizeof(Index) == sizeof(int)) this->trip = this->trips;
    else Spread<Index, Along>::advance();
  }
};

}  // namespace cufo
