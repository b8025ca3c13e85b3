create table trades (
    id bigint primary key,
    pair text not null,
    price numeric(18, 6) not null,
    traded_at timestamptz not null,
    desk_note text
);
