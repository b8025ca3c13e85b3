-- AUTOINCREMENT, because an id must never be used twice.
create table tenants (
    id integer primary key autoincrement,
    name text not null unique
) strict;

create table tokens (
    hash text primary key,
    tenant integer not null references tenants,
    role text not null,
    name text not null,
    partner text,
    -- A JSON list of ids.
    streams text not null,
    created_at integer not null,
    expires_at integer,
    revoked_at integer
) strict;

create table contracts (
    revision integer primary key autoincrement,
    tenant integer not null references tenants,
    contract_id text not null,
    version text not null,
    file text not null,
    text text not null,
    variables text not null,
    applied_at integer not null
) strict;

-- A deleted stream keeps its row, with no name, so that its location is not given out again.
create table streams (
    id integer primary key autoincrement,
    tenant integer not null references tenants,
    name text,
    location text unique collate nocase,
    revision integer not null references contracts,
    unique (tenant, name)
) strict;

-- Pipelines, and all else that is declared by a file and is not a contract.
create table resources (
    tenant integer not null references tenants,
    kind text not null,
    name text not null,
    file text not null,
    text text not null,
    is_trusted integer not null,
    primary key (tenant, kind, name)
) strict;

create table paused_pipelines (
    tenant integer not null references tenants,
    name text not null,
    primary key (tenant, name)
) strict;

-- The schema registry's subjects, schemas and settings, as JSON.
create table registry_entries (
    tenant integer not null references tenants,
    name text not null,
    value text not null,
    primary key (tenant, name)
) strict;

pragma user_version = 1;
