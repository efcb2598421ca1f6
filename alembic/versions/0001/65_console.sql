-- Who is signed in to the console, and the links that sign someone in once. Only a token's digest is kept.
-- A session that was opened with a key has that key's rights for as long as the key lasts. Any other has all.
CREATE TABLE foldlog.sessions (
    digest     bytea PRIMARY KEY,
    is_link    boolean NOT NULL,
    tenant     text NOT NULL,
    key        text,
    actor      text,
    expires_at timestamptz NOT NULL
);
