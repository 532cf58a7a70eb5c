//! What a user's own machine has: the client alone, projects, Makefiles, and output for scripts and shells.

mod client;
mod makefiles;
mod printing;
mod projects;
