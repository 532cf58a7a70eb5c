//! What is in `deploy/`: its own tools accept it, and `cufo` works with the arguments and environment that it gives.

#[path = "../support/mod.rs"]
mod support;

mod cluster;
mod compose;
mod kubernetes;
mod machine;
mod package;
