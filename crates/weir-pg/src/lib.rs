//! The PostgreSQL wire protocol, for reading.
