kind: Test
name: the exchange's table gives the public trades
given:
  exchange_trades: {table: trades, migrations: ../migrations, seeds: seeds}
expect:
  trades:
    - {trade_id: 1, pair: EUR/USD, price: 1.0842, traded_at: 2026-01-05T08:00:00Z}
    - {trade_id: 2, pair: USD/JPY, price: 151.3, traded_at: 2026-01-05T08:00:02Z}
