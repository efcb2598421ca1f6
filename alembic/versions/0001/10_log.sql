-- Fixed-width columns come first in the large tables, which saves their padding.

-- `epoch` changes whenever clients must drop their caches; every write checks it.
-- `stamp` is the transaction that wrote the row. A restored dump has another xmin, which tells
-- writers that transaction ids have started over and that `shift` must lift them past the old ones.
CREATE TABLE foldlog.tenants (
    name  text PRIMARY KEY,
    epoch bigint NOT NULL,
    stamp text NOT NULL,
    shift bigint NOT NULL
);

-- Customers and actors. Events name them by id, so erasing a person only has to clear `name`.
CREATE TABLE foldlog.parties (
    id     bigint PRIMARY KEY,
    tenant text NOT NULL,
    name   text,
    UNIQUE (tenant, name)
);

-- The head of each ticket. `reset` is the last event that took something back.
-- Activity is indexed by the hour, so that nearly every append updates the row in place.
CREATE TABLE foldlog.conversations (
    id          bigint PRIMARY KEY,
    customer    bigint,
    tokens      bigint NOT NULL,
    position    bigint NOT NULL,
    created_at  timestamptz NOT NULL,
    updated_at  timestamptz NOT NULL,
    active_hour timestamptz NOT NULL,
    seq         integer NOT NULL,
    messages    integer NOT NULL,
    reset       integer NOT NULL,
    internal    boolean NOT NULL,
    tenant      text NOT NULL,
    name        text NOT NULL,
    channel     text NOT NULL,
    hash        bytea NOT NULL,
    UNIQUE (tenant, name)
) WITH (fillfactor = 80);
CREATE INDEX conversations_by_customer ON foldlog.conversations (customer) WHERE customer IS NOT NULL;
CREATE INDEX conversations_by_activity ON foldlog.conversations (tenant, active_hour);

-- The payload is JSON kept as text: jsonb refuses NUL and lone surrogates, and reorders keys.
CREATE TABLE foldlog.events (
    conversation bigint NOT NULL,
    position     bigint NOT NULL,
    recorded_at  timestamptz NOT NULL,
    source_at    timestamptz,
    customer     bigint,
    actor        bigint,
    seq          integer NOT NULL,
    ref          integer,
    through      integer,
    tokens       integer,
    version      smallint NOT NULL,
    tenant       text NOT NULL,
    kind         text NOT NULL,
    channel      text NOT NULL,
    audience     text NOT NULL,
    label        text,
    key          bytea,
    salt         bytea,
    digest       bytea NOT NULL,
    hash         bytea NOT NULL,
    payload      text,
    PRIMARY KEY (conversation, seq)
);
CREATE INDEX events_feed ON foldlog.events (tenant, position);
CREATE UNIQUE INDEX events_keys ON foldlog.events (conversation, key) WHERE key IS NOT NULL;
CREATE INDEX events_landmarks ON foldlog.events (conversation, kind, seq)
    WHERE kind <> 'message' AND kind <> 'prompt';

CREATE TABLE foldlog.policies (
    tenant     text NOT NULL,
    channel    text NOT NULL,
    version    integer NOT NULL,
    body       text NOT NULL,
    actor      bigint,
    note       text,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, channel, version)
);

-- Disposable. `state` holds positions in the log, never text.
CREATE TABLE foldlog.views (
    conversation bigint NOT NULL,
    channel      text NOT NULL,
    version      integer NOT NULL,
    seq          integer NOT NULL,
    state        text NOT NULL,
    PRIMARY KEY (conversation, channel)
) WITH (fillfactor = 80);

-- Work that is due, taken in order of `priority` and `rank`. Asking again raises `serial`, so a worker
-- can tell that the job outlived its run. A job that has used up its attempts has no `due_at`.
CREATE TABLE foldlog.jobs (
    conversation bigint NOT NULL,
    kind         text NOT NULL,
    target       text NOT NULL,
    tenant       text NOT NULL,
    priority     smallint NOT NULL,
    paid         boolean NOT NULL,
    serial       integer NOT NULL DEFAULT 1,
    attempts     integer NOT NULL DEFAULT 0,
    requested_at timestamptz NOT NULL DEFAULT now(),
    rank         timestamptz NOT NULL DEFAULT now(),
    due_at       timestamptz DEFAULT now(),
    leased_until timestamptz,
    error        text,
    PRIMARY KEY (conversation, kind, target)
) WITH (fillfactor = 70);
CREATE INDEX jobs_in_order ON foldlog.jobs (priority, rank) WHERE due_at IS NOT NULL;
