// Times a workload as timing.cuf does: batches of calls between two events.
// Each .cu file is built twice: as the plain twin, and with -DEXPERT as the expert one.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <vector>

#ifdef EXPERT
template <class T> using In = const T* __restrict__;
template <class T> using Out = T* __restrict__;
#else
template <class T> using In = T*;
template <class T> using Out = T*;
#endif

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "a CUDA call failed: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

// Prints each batch's milliseconds per call.
template <class Workload> void time_calls(Workload workload) {
  const int warm_up = 100, batches = 15, batch = 10;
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

// The same, except that with WAIT set the host waits for each call, as it must for an OpenACC construct.
template <class Workload> void time_calls_as_asked(Workload workload) {
  if (std::getenv("WAIT")) time_calls([&] { workload(), check(cudaStreamSynchronize(0)); });
  else time_calls(workload);
}

// A number in (0, 1) that both languages compute alike.
inline __host__ __device__ double noise(int i, int seed) { return ((i * 48271LL + seed * 7919LL) % 65521 + 0.5) / 65521; }

namespace untimed {

constexpr int blocks = 256, threads = 256;

template <class T> __global__ void fill(T* data, int n, int seed) {
  for (int i = blockIdx.x * threads + threadIdx.x; i < n; i += blocks * threads) data[i] = T(noise(i + 1, seed));
}

template <class T> __global__ void weigh(const T* data, int n, double* totals) {
  const int thread = blockIdx.x * threads + threadIdx.x;
  double total = 0;
  for (int i = thread; i < n; i += blocks * threads) total += data[i] * noise(i + 1, 9);
  totals[thread] = total;
}

}  // namespace untimed

template <class T> T* zeros_on_device(int n) {
  T* data;
  check(cudaMalloc(&data, n * sizeof(T)));
  check(cudaMemset(data, 0, n * sizeof(T)));
  return data;
}

template <class T> T* on_device(const std::vector<T>& values) {
  T* data = zeros_on_device<T>(values.size());
  check(cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return data;
}

template <class T> T* noise_on_device(int n, int seed) {
  T* data = zeros_on_device<T>(n);
  untimed::fill<<<untimed::blocks, untimed::threads>>>(data, n, seed);
  return data;
}

// Weighs each element by its place, so that a misplaced one changes the answer.
template <class T> double weighed(const T* data, int n) {
  std::vector<double> totals(untimed::blocks * untimed::threads);
  double *totals_d = on_device(totals), total = 0;
  untimed::weigh<<<untimed::blocks, untimed::threads>>>(data, n, totals_d);
  check(cudaMemcpy(totals.data(), totals_d, totals.size() * sizeof(double), cudaMemcpyDeviceToHost));
  for (double part : totals) total += part;
  return total;
}

inline void print_answer(double answer) { std::printf("answer %.15e\n", answer); }
