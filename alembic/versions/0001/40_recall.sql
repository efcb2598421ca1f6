-- Disposable. A segment indexes what one audience may see of the events after `after`, up to `through`.
CREATE TABLE foldlog.recall_segments (
    conversation bigint NOT NULL,
    after        integer NOT NULL,
    through      integer NOT NULL,
    audience     text NOT NULL,
    passages     bytea NOT NULL,
    postings     bytea NOT NULL,
    PRIMARY KEY (conversation, audience, after)
);
-- Hashes hardly compress, and a cold turn should not wait for the attempt to be undone.
ALTER TABLE foldlog.recall_segments ALTER postings SET STORAGE EXTERNAL;

-- Disposable. The embedding of the passage that begins at character `start` of an event's text.
CREATE TABLE foldlog.recall_vectors (
    conversation bigint NOT NULL,
    seq          integer NOT NULL,
    start        integer NOT NULL,
    audience     text NOT NULL,
    embedder     text NOT NULL,
    vector       bytea NOT NULL,
    PRIMARY KEY (conversation, audience, embedder, seq, start)
);
