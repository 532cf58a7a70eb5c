#include "timing.h"

constexpr int width = 64, height = 4;

// A positive double orders as its bits do, so the blocks' largest changes meet in an integer maximum.
__global__ void relax(double* __restrict__ next, const double* __restrict__ old, int n, unsigned long long* largest) {
  __shared__ double warps[width * height / 32];
  const int i = blockIdx.x * width + threadIdx.x + 1, row = n + 2, thread = threadIdx.x + width * threadIdx.y;
  double change = 0;
  for (int j = blockIdx.y * height + threadIdx.y + 1; i <= n && j <= n; j += gridDim.y * height) {
    const int at = i + j * row;
    const double value = 0.25 * (old[at - 1] + old[at + 1] + old[at - row] + old[at + row]);
    next[at] = value;
    change = fmax(change, fabs(value - old[at]));
  }
  for (int delta = 16; delta > 0; delta /= 2) change = fmax(change, __shfl_down_sync(~0u, change, delta));
  if (thread % 32 == 0) warps[thread / 32] = change;
  __syncthreads();
  if (thread != 0) return;
  for (double other : warps) change = fmax(change, other);
  atomicMax(largest, __double_as_longlong(change));
}

// It also hands the largest change to the host, and clears it for the next sweep.
__global__ void copy(double* __restrict__ old, const double* __restrict__ next, int n, unsigned long long* largest, double* change) {
  const int i = blockIdx.x * width + threadIdx.x + 1, j = blockIdx.y * height + threadIdx.y + 1;
  if (i <= n && j <= n) old[i + j * (n + 2)] = next[i + j * (n + 2)];
  if (i == 1 && j == 1) *change = __longlong_as_double(*largest), *largest = 0;
}

int main() {
  const int n = 6144, cells = (n + 2) * (n + 2);
  double *old = noise_on_device<double>(cells, 1), *next = noise_on_device<double>(cells, 2), *change, changes = 0;
  unsigned long long* largest;
  check(cudaMalloc(&largest, sizeof *largest));
  check(cudaMemset(largest, 0, sizeof *largest));
  check(cudaMallocHost(&change, sizeof *change));
  // Like the Fortran, each sweep has its change on the host before the next begins.
  time_calls([&] {
    relax<<<dim3(n / width, n / height / 8), dim3(width, height)>>>(next, old, n, largest);
    copy<<<dim3(n / width, n / height), dim3(width, height)>>>(old, next, n, largest, change);
    check(cudaStreamSynchronize(0));
    changes += *change;
  });
  print_answer(old, cells, changes);
}
