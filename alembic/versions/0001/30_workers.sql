-- Each worker notes here that it is alive.
CREATE TABLE foldlog.workers (
    name    text PRIMARY KEY,
    seen_at timestamptz NOT NULL
);

-- A provider asked for less traffic: no worker takes the tenant's paid jobs before `until`.
CREATE TABLE foldlog.pauses (
    tenant  text PRIMARY KEY,
    until   timestamptz NOT NULL,
    strikes integer NOT NULL
);
