#include "timing.h"

__global__ void triad(Out<double> a, In<double> b, In<double> c, double scalar, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) a[i] = b[i] + scalar * c[i];
}

int main() {
  const int n = 1 << 26;
  double *a = noise_on_device<double>(n, 1), *b = noise_on_device<double>(n, 2), *c = noise_on_device<double>(n, 3);
  time_calls_as_asked([&] { triad<<<(n + 255) / 256, 256>>>(a, b, c, 0.4, n); });
  print_answer(weighed(a, n));
}
