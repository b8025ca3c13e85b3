kind: Pipeline
name: trades
sql: select id as trade_id, pair, price, traded_at from exchange_trades
