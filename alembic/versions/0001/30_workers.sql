-- Each worker notes here that it is alive.
CREATE TABLE foldlog.workers (
    name    text PRIMARY KEY,
    seen_at timestamptz NOT NULL
);

-- A provider asked for less traffic: no worker takes the tenant's paid jobs of this kind before `until`.
CREATE TABLE foldlog.pauses (
    tenant  text NOT NULL,
    kind    text NOT NULL,
    until   timestamptz NOT NULL,
    strikes integer NOT NULL,
    PRIMARY KEY (tenant, kind)
);

-- The usage of summarisers' replies that were refused, until the ticket's next summary counts it.
CREATE TABLE foldlog.refusals (
    conversation bigint NOT NULL,
    id           uuid NOT NULL DEFAULT gen_random_uuid(),
    usage        text NOT NULL,
    PRIMARY KEY (conversation, id)
);
