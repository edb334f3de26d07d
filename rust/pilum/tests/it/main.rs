//! Tests of `pilum` through its public API.

mod boxes;
mod faults;
mod faulty_store;
mod filters;
mod fixture;
mod fixture_changed;
mod model;
mod skipping;
mod support;
