//! cufo as its users meet it: the real executable, with real PostgreSQL, gfortran, g++, NVRTC and bubblewrap.

#[path = "../support/mod.rs"]
mod support;

mod api;
mod builds;
mod cases;
mod data;
mod folders;
mod input;
mod jobs;
mod leases;
mod operating;
mod output;
mod programs;
mod refusals;
mod rpc;
mod runs;
mod sandbox;
mod terminal;
mod traces;
