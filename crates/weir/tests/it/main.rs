//! Tests of the real binary that need nothing else.

mod access;
mod advise;
mod alerts;
mod any_format;
mod backup;
mod bad_input;
mod changes;
mod check_rules;
mod check_sources;
mod corrections;
mod deliveries;
mod doctor;
mod durability;
mod entities;
mod forecasting;
mod grants;
mod imported;
mod inferring;
mod limits;
mod lineage;
mod lookups;
mod monitoring;
mod one_verdict;
mod operating;
mod pipelines;
mod pushing;
mod queries;
mod rename;
mod replay;
mod reports;
mod retention;
mod smart_data_models;
#[path = "../support/mod.rs"]
mod support;
mod templates;
mod upsert;
