//! What leaves Weir: alerts, deliveries and lookups.
