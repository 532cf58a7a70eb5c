// One explicit step of the nonlinear Schroedinger equation.
#include <cuComplex.h>

#include "timing.h"

using Complex = cuDoubleComplex;

__global__ void advance(Out<Complex> next, In<Complex> psi, int n, double dt) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= n || j >= n) return;
  const int row = n + 2, at = i + 1 + (j + 1) * row;
  const Complex z = psi[at], around = cuCadd(cuCadd(cuCadd(psi[at - 1], psi[at + 1]), psi[at - row]), psi[at + row]);
  const Complex laplacian = {around.x - 4 * z.x, around.y - 4 * z.y};
  const Complex moved = {z.x - dt * laplacian.y / 2, z.y + dt * laplacian.x / 2};
  const double angle = -dt * (z.x * z.x + z.y * z.y);
#ifdef EXPERT
  Complex turn;
  sincos(angle, &turn.y, &turn.x);
#else
  const Complex turn = {cos(angle), sin(angle)};
#endif
  next[i + j * n] = cuCmul(moved, turn);
}

int main() {
  const int n = 8192;
  double *parts = noise_on_device<double>(2 * (n + 2) * (n + 2), 1), *next_parts = zeros_on_device<double>(2 * n * n);
  time_calls([&] { advance<<<dim3(n / 64, n / 4), dim3(64, 4)>>>((Complex*)next_parts, (Complex*)parts, n, 0.1); });
  print_answer(weighed(next_parts, 2 * n * n));
}
