// Times a workload as timing.cuf does: batches of calls between two events.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <vector>

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "a CUDA call failed: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

// Prints each batch's milliseconds per call.
template <class Workload> void time_calls(Workload workload) {
  const int warm_up = 3, batches = 15, batch = 10;
  cudaEvent_t start, finish;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&finish));
  for (int call = 0; call < warm_up; call++) workload();
  for (int round = 0; round < batches; round++) {
    float ms;
    check(cudaEventRecord(start));
    for (int call = 0; call < batch; call++) workload();
    check(cudaEventRecord(finish));
    check(cudaEventSynchronize(finish));
    check(cudaEventElapsedTime(&ms, start, finish));
    check(cudaGetLastError());
    std::printf("ms %.8e\n", ms / batch);
  }
}

// A number in (0, 1) that both languages compute alike.
inline double noise(int i, int seed) { return ((i * 48271LL + seed * 7919LL) % 65521 + 0.5) / 65521; }

template <class T> T* noise_on_device(int n, int seed) {
  std::vector<T> values(n);
  for (int i = 0; i < n; i++) values[i] = T(noise(i + 1, seed));
  T* data;
  check(cudaMalloc(&data, n * sizeof(T)));
  check(cudaMemcpy(data, values.data(), n * sizeof(T), cudaMemcpyHostToDevice));
  return data;
}

// Weighs each element by its place, so that a misplaced one changes the answer.
template <class T> void print_answer(const T* data, int n, double factor = 1) {
  std::vector<T> values(n);
  check(cudaMemcpy(values.data(), data, n * sizeof(T), cudaMemcpyDeviceToHost));
  double total = 0;
  for (int i = 0; i < n; i++) total += values[i] * noise(i + 1, 9);
  std::printf("answer %.15e\n", factor * total);
}
