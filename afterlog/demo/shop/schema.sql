PRAGMA journal_mode = WAL;

CREATE TABLE IF NOT EXISTS stock (
    sku TEXT PRIMARY KEY, name TEXT NOT NULL, price INTEGER NOT NULL,
    available INTEGER NOT NULL CHECK (available >= 0)
);
CREATE TABLE IF NOT EXISTS customers (id TEXT PRIMARY KEY, card TEXT NOT NULL, zone TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS coupons (code TEXT PRIMARY KEY, percent INTEGER NOT NULL, expired INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS orders (
    id INTEGER PRIMARY KEY, customer TEXT NOT NULL, items TEXT NOT NULL, coupon TEXT,
    discount INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS tickets (order_id INTEGER PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS reservations (
    id INTEGER PRIMARY KEY, order_id INTEGER NOT NULL, sku TEXT NOT NULL, quantity INTEGER NOT NULL
);
-- A refund has a negative amount, and names the charge that it returns.
CREATE TABLE IF NOT EXISTS payments (
    id INTEGER PRIMARY KEY, order_id INTEGER NOT NULL, customer TEXT NOT NULL, amount INTEGER NOT NULL,
    request_key TEXT NOT NULL, refunds INTEGER UNIQUE REFERENCES payments
);
CREATE TABLE IF NOT EXISTS shipments (id INTEGER PRIMARY KEY, order_id INTEGER NOT NULL, state TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS mail (id INTEGER PRIMARY KEY, recipient TEXT NOT NULL, subject TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS stocktakes (id INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS counts (
    stocktake INTEGER NOT NULL, shelf TEXT NOT NULL, units INTEGER NOT NULL, PRIMARY KEY (stocktake, shelf)
);
-- `blanks` is how many more times the cheapest supplier will answer with nothing.
CREATE TABLE IF NOT EXISTS purchases (id INTEGER PRIMARY KEY, blanks INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS bought (id INTEGER PRIMARY KEY, purchase INTEGER NOT NULL, supplier TEXT NOT NULL);
-- `tokens` is the credit of the account that asked.
CREATE TABLE IF NOT EXISTS questions (id INTEGER PRIMARY KEY, tokens INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS invoices (id INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS campaigns (id INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS claims (id INTEGER PRIMARY KEY, cents INTEGER NOT NULL, paid INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS deploys (id INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS prices (item TEXT PRIMARY KEY, cents INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS members (id INTEGER PRIMARY KEY, points INTEGER NOT NULL);
-- Every change that was carried out, and how often its idempotency key came again.
CREATE TABLE IF NOT EXISTS requests (
    id INTEGER PRIMARY KEY, request_key TEXT NOT NULL UNIQUE, operation TEXT NOT NULL, order_id INTEGER,
    args TEXT NOT NULL, answer TEXT NOT NULL, repeats INTEGER NOT NULL DEFAULT 0
);

INSERT OR IGNORE INTO stock VALUES
    ('SKU-77', 'Desk lamp', 12000, 200), ('SKU-12', 'Cable tray', 3200, 400), ('SKU-40', 'Monitor arm', 8900, 150),
    ('SKU-58', 'Footrest', 4500, 300), ('SKU-63', 'Standing mat', 5900, 250), ('SKU-05', 'Notebook', 900, 9000);
INSERT OR IGNORE INTO customers VALUES
    ('cus_81', 'valid', 'city'), ('cus_17', 'valid', 'city'), ('cus_44', 'valid', 'island'),
    ('cus_09', 'expired', 'city');
INSERT OR IGNORE INTO prices VALUES ('chair', 24000), ('desk', 52000), ('shelf', 9000), ('stool', 7000);
INSERT OR IGNORE INTO coupons VALUES ('WINTER10', 10, 1), ('WELCOME15', 15, 0);
