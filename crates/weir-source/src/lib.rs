//! What comes into Weir from brokers, machines, folders and databases.
