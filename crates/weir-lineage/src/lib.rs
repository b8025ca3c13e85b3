//! What is made from what, and what a join will be worth.

pub mod forecast;
