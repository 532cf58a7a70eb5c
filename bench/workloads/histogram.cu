#include "timing.h"

constexpr int bins = 256;

// Each block counts in shared memory, and then adds its counts to the totals. The samples lie in (0, 1).
__global__ void tally(Out<int> counts, In<float> samples, int n) {
  __shared__ int own[bins];
  for (int i = threadIdx.x; i < bins; i += blockDim.x) own[i] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[int(samples[i] * bins)], 1);
  __syncthreads();
  for (int i = threadIdx.x; i < bins; i += blockDim.x) atomicAdd(&counts[i], own[i]);
}

int main() {
  const int n = 1 << 28;
  float* samples = noise_on_device<float>(n, 1);
  int* counts = zeros_on_device<int>(bins);
  time_calls([&] { tally<<<4096, 256>>>(counts, samples, n); });
  print_answer(weighed(counts, bins));
}
