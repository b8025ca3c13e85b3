kind: Connector
name: exchange_db
type: postgres
stream: exchange_trades
settings: {host: db.example.com, database: exchange, user: weir, password: {secret: EXCHANGE_DB}, table: trades}
