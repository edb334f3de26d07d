//! Tests of `pilum` through its public API.

mod boxes;
mod filters;
mod fixture;
mod fragments;
mod model;
mod skipping;
mod support;
