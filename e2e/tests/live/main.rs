//! Tests against real programs on loopback. `make e2e` installs them and runs these.

mod adoption;
mod audit;
mod budget;
mod cel;
mod cel_parity;
mod chart;
mod differential;
mod eviction;
mod eviction_promise;
mod exceptions;
mod faults;
mod gatekeeper;
mod hosts;
mod install;
mod isolation;
mod kubewarden;
mod model;
mod offline_parity;
mod other_tools;
mod reach;
mod reapply;
mod registry;
mod tenant;
mod verify;
mod webhook;
