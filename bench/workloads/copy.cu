// The ceiling for the triad: a device-to-device copy that reads and writes as many bytes as the triad does.
#include "timing.h"

int main() {
  const int n = 3 << 25;
  double *from = noise_on_device<double>(n, 1), *to = noise_on_device<double>(n, 2);
  time_calls([&] { check(cudaMemcpyAsync(to, from, n * sizeof(double), cudaMemcpyDeviceToDevice)); });
}
