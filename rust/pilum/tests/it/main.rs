//! Tests of `pilum` through its public API.

mod boxes;
mod faults;
mod faulty_store;
mod filters;
mod fixture;
mod fixture_changed;
mod fixture_listed;
mod fixture_searched;
mod later_releases;
mod model;
mod races;
mod skipping;
mod support;
