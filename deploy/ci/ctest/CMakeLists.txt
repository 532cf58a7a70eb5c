#   cmake -S . -B build && ctest --test-dir build --parallel 8 --output-on-failure
cmake_minimum_required(VERSION 3.20)
project(cufo_example LANGUAGES NONE)

enable_testing()
include(CufoTest.cmake)

add_cufo_test(squares tests/squares.cuf -O2)
add_cufo_test(mean tests/mean)
add_cufo_test(speed tests/speed.cuf)
