#include "clock.h"

__global__ void mark(double *a) { a[threadIdx.x] += 1; }
__global__ void clear(double *a) { a[threadIdx.x] = 0; }

// Copies a box between packed host memory and a place in a cube on the device.
void copy(cudaPitchedPtr cube, cudaPos place, double *host, cudaExtent box, cudaMemcpyKind kind) {
    cudaPitchedPtr packed = make_cudaPitchedPtr(host, box.width, box.width, box.height);
    cudaMemcpy3DParms copy = {};
    copy.extent = box, copy.kind = kind;
    if (kind == cudaMemcpyHostToDevice) copy.dstPtr = cube, copy.dstPos = place, copy.srcPtr = packed;
    else copy.srcPtr = cube, copy.srcPos = place, copy.dstPtr = packed;
    cudaMemcpy3D(&copy);
}

int main() {
    const size_t n = 125000000, side = 256, turns = 3, size = sizeof(double);
    double *a = (double *)malloc(n * size), *p, *a_d, *cube_d, *work_d;
    require(cudaMallocHost(&p, n * size) == cudaSuccess && cudaMalloc(&a_d, n * size) == cudaSuccess, "no memory");
    for (size_t i = 0; i < n; i++) a[i] = p[i] = i + 1;
    for (double *host : {a, p}) {
        size_t copies = host == a ? turns : 3 * turns;
        for (size_t turn = 0; turn < copies; turn++) {
            start();
            cudaMemcpy(a_d, host, n * size, cudaMemcpyHostToDevice);
            mark<<<1, 1>>>(a_d + n - 1);
            cudaMemcpy(host, a_d, n * size, cudaMemcpyDeviceToHost);
            show(host == a ? "pageable" : "pinned");
        }
        for (size_t i = 0; i < n; i++) require(host[i] == i + 1 + (i == n - 1) * copies, "a copy is wrong");
    }

    cudaMalloc(&cube_d, (side + 2) * (side + 2) * (side + 2) * size);
    cudaPitchedPtr cube = make_cudaPitchedPtr(cube_d, (side + 2) * size, (side + 2) * size, side + 2);
    double *inner = a, *face = (double *)malloc(side * side * size);
    for (size_t turn = 0; turn < turns; turn++) {
        start();
        copy(cube, {size, 1, 1}, inner, {side * size, side, side}, cudaMemcpyHostToDevice);
        copy(cube, {size, 1, 1}, inner, {side * size, side, side}, cudaMemcpyDeviceToHost);
        show("interior");
        start();
        for (int i = 0; i < 20; i++) {
            copy(cube, {side * size, 1, 1}, face, {size, side, side}, cudaMemcpyDeviceToHost);
            copy(cube, {0, 1, 1}, face, {size, side, side}, cudaMemcpyHostToDevice);
        }
        show("faces");
    }
    face[side * side - 1] = 0;
    copy(cube, {0, 1, 1}, face, {size, side, side}, cudaMemcpyDeviceToHost);
    require(face[side * side - 1] == side * side * side, "a section is wrong");

    for (size_t turn = 0; turn < turns; turn++) {
        start();
        for (int i = 0; i < 200; i++) {
            cudaMalloc(&work_d, 1000000 * size);
            clear<<<1, 32>>>(work_d);
            cudaFree(work_d);
        }
        show("allocations");
    }
}
