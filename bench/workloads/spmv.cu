#include "timing.h"

// Compressed rows.
__global__ void multiply(Out<double> y, int rows, In<int> starts, In<int> columns, In<double> values, In<double> x) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  double total = 0;
  for (int k = starts[row]; k < starts[row + 1]; k++) total += values[k] * x[columns[k]];
  y[row] = total;
}

int main() {
  const int n = 1 << 22;
  // A row has 5 to 11 entries, in bands around the diagonal.
  std::vector<int> row_starts{0}, row_columns;
  for (int row = 1; row <= n; row++) {
    for (int k = 1; k <= 5 + row % 7; k++) row_columns.push_back((n + row + 41 * (k - 4) * (k - 4) * (k - 4)) % n);
    row_starts.push_back(row_columns.size());
  }
  int *starts = on_device(row_starts), *columns = on_device(row_columns);
  double *values = noise_on_device<double>(row_columns.size(), 1), *x = noise_on_device<double>(n, 2), *y = zeros_on_device<double>(n);
  time_calls([&] { multiply<<<(n + 255) / 256, 256>>>(y, n, starts, columns, values, x); });
  print_answer(weighed(y, n));
}
