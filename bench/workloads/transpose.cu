#include "timing.h"

constexpr int tile = 32, rows = 8;

// The sizes are multiples of the tile. Its extra column keeps a column's elements in different banks.
__global__ void turn(Out<float> b, In<float> a, int m, int n) {
  __shared__ float staged[tile][tile + 1];
  int x = blockIdx.x * tile + threadIdx.x, y = blockIdx.y * tile + threadIdx.y;
  for (int j = 0; j < tile; j += rows) staged[threadIdx.y + j][threadIdx.x] = a[x + (y + j) * m];
  __syncthreads();
  x = blockIdx.y * tile + threadIdx.x, y = blockIdx.x * tile + threadIdx.y;
  for (int j = 0; j < tile; j += rows) b[x + (y + j) * n] = staged[threadIdx.x][threadIdx.y + j];
}

int main() {
  const int m = 16384, n = 8192;
  float *a = noise_on_device<float>(m * n, 1), *b = zeros_on_device<float>(m * n);
  time_calls([&] { turn<<<dim3(m / tile, n / tile), dim3(tile, rows)>>>(b, a, m, n); });
  print_answer(weighed(b, m * n));
}
