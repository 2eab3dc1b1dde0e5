//! One file for each command: its flags, and what it prints.

pub mod artifact;
pub mod audit;
pub mod explain;
mod import;
pub mod install;
pub mod manifest;
pub mod reach;
pub mod run;
pub mod serve;
pub mod settings;
pub mod status;
pub mod test;
