insert into trades (id, pair, price, traded_at, desk_note) values
    (1, 'EUR/USD', 1.0842, '2026-01-05T08:00:00Z', 'not for consumers'),
    (2, 'USD/JPY', 151.3, '2026-01-05T08:00:02Z', null);
