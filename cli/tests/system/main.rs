//! cufo as its users meet it: the real executable, with real PostgreSQL, gfortran, g++, NVRTC and bubblewrap.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod api;
mod builds;
mod caching;
mod cases;
mod chaos;
mod compare;
mod confinement;
mod data;
mod driver;
mod editing;
mod fairness;
mod faults;
mod folders;
mod foreign;
mod input;
mod jobs;
mod keeping;
mod leases;
mod libraries;
mod metrics;
mod openacc;
mod operating;
mod our_bugs;
mod output;
mod page;
mod programs;
mod recovery;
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
mod upgrades;
mod warmth;
