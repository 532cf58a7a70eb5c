// Leapfrog steps of a short string, whose kernels take less time than their launches.
#include "timing.h"

__global__ void kick(Out<double> v, In<double> x, int n, double dt) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i > 0 && i < n - 1) v[i] += dt * (x[i - 1] - 2 * x[i] + x[i + 1]);
}

__global__ void drift(Out<double> x, In<double> v, int n, double dt) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i > 0 && i < n - 1) x[i] += dt * v[i];
}

int main() {
  const int n = 4096;
  double *x = noise_on_device<double>(n, 1), *v = zeros_on_device<double>(n);
  time_calls([&] {
    for (int step = 0; step < 100; step++) {
      kick<<<(n + 255) / 256, 256>>>(v, x, n, 0.01);
      drift<<<(n + 255) / 256, 256>>>(x, v, n, 0.01);
    }
  });
  print_answer(weighed(x, n));
}
