// The rates of change of a gas, by central differences of the fluxes of Euler's equations.
#include "timing.h"

__global__ void rates(Out<double> d_rho, Out<double> d_mx, Out<double> d_my, Out<double> d_mz, Out<double> d_e, In<double> rho,
                      In<double> u, In<double> v, In<double> w, In<double> e, In<double> p, int nx, int ny, int nz, double scale) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x + 1;
  const int j = blockIdx.y * blockDim.y + threadIdx.y + 1;
  const int k = blockIdx.z * blockDim.z + threadIdx.z + 1;
  if (i > nx || j > ny || k > nz) return;
  const int row = nx + 2, plane = row * (ny + 2), at = i + j * row + k * plane;
  const int E = at + 1, W = at - 1, N = at + row, S = at - row, U = at + plane, D = at - plane;
  const double east = rho[E] * u[E], west = rho[W] * u[W], north = rho[N] * v[N], south = rho[S] * v[S];
  const double up = rho[U] * w[U], down = rho[D] * w[D];
  d_rho[at] = scale * (east - west + north - south + up - down);
  d_mx[at] = scale * (east * u[E] - west * u[W] + north * u[N] - south * u[S] + up * u[U] - down * u[D] + p[E] - p[W]);
  d_my[at] = scale * (east * v[E] - west * v[W] + north * v[N] - south * v[S] + up * v[U] - down * v[D] + p[N] - p[S]);
  d_mz[at] = scale * (east * w[E] - west * w[W] + north * w[N] - south * w[S] + up * w[U] - down * w[D] + p[U] - p[D]);
  d_e[at] = scale * ((e[E] + p[E]) * u[E] - (e[W] + p[W]) * u[W] + (e[N] + p[N]) * v[N] - (e[S] + p[S]) * v[S] +
                     (e[U] + p[U]) * w[U] - (e[D] + p[D]) * w[D]);
}

int main() {
  const int n = 256, cells = (n + 2) * (n + 2) * (n + 2);
  double *q = noise_on_device<double>(6 * cells, 1), *dq = noise_on_device<double>(5 * cells, 2);
  time_calls([&] {
    rates<<<dim3(n / 64, n / 4, n), dim3(64, 4, 1)>>>(dq, dq + cells, dq + 2 * cells, dq + 3 * cells, dq + 4 * cells, q, q + cells,
                                                      q + 2 * cells, q + 3 * cells, q + 4 * cells, q + 5 * cells, n, n, n, -0.5 * n);
  });
  print_answer(weighed(dq, 5 * cells));
}
