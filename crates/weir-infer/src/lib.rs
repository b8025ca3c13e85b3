//! Drafts a contract from data, and profiles data by a contract. This is the only part of Weir that guesses.
//!
//! [`infer`] finds the `layout` of a file, takes a `sample` from all over it, makes a `guess` at each column's type
//! and at the `roles` of columns, and then decodes all of the data by those guesses. The `survey` of that pass decides
//! what the `draft` may claim.

mod data;
mod draft;
mod guess;
mod layout;
mod names;
mod profile;
mod roles;
mod rules;
mod sample;
mod sensors;
mod survey;
#[cfg(test)]
mod tests;
mod timeline;
mod unpivot;

pub use data::Data;
pub use draft::{Draft, Options, infer};
pub use profile::{Bin, ColumnProfile, Common, Figures, Lengths, Profile, profile};
