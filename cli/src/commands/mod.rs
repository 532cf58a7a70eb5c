//! One function for each command. Each gives its exit status, or an error, which means 125.

pub mod admin;
pub mod array;
pub mod compare;
pub mod flag_help;
pub mod job;
pub mod login;
pub mod manage;
pub mod manual;
pub mod offers;
pub mod watch;
