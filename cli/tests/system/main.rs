//! cufo as its users meet it: the real executable, with real PostgreSQL, gfortran, g++, NVRTC and bubblewrap.

#[path = "../support/mod.rs"]
mod support;

mod api;
mod builds;
mod cases;
mod compare;
mod data;
mod editing;
mod faults;
mod folders;
mod foreign;
mod input;
mod jobs;
mod keeping;
mod leases;
mod libraries;
mod openacc;
mod operating;
mod our_bugs;
mod output;
mod page;
mod programs;
mod refusals;
mod registers;
mod rpc;
mod runs;
mod sandbox;
mod storage;
mod terminal;
mod timings;
mod traces;
mod unrolling;
