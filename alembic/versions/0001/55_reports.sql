-- Read-only views for reporting tools. Their columns are a stable interface, and the tables' are not.

-- jsonb refuses NUL and lone surrogates, which become U+FFFD here.
CREATE FUNCTION foldlog.as_jsonb(payload text) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF strpos(payload, '\u') > 0 THEN
        payload := regexp_replace(payload, '(?<!\\)((?:\\\\)*)\\u(?:0000|d[89a-f]..)', '\1\\ufffd', 'g');
    END IF;
    RETURN payload::jsonb;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;

-- A message's text in any of the three formats. A tool's result is text, and its call is not.
CREATE FUNCTION foldlog.message_text(message jsonb) RETURNS text LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT string_agg(piece #>> '{}', E'\n' ORDER BY block_number, piece_number)
    FROM jsonb_path_query(coalesce(message -> 'content', message -> 'output'), 'lax $[*]')
            WITH ORDINALITY AS blocks (block, block_number),
        jsonb_array_elements(
            jsonb_build_array(block, block -> 'text', block -> 'content')
            || jsonb_path_query_array(block, 'lax $.content[*].text')
        ) WITH ORDINALITY AS pieces (piece, piece_number)
    WHERE jsonb_typeof(piece) = 'string'
$$;

CREATE VIEW foldlog.report_tickets AS
SELECT c.tenant, c.name AS ticket, c.channel, p.name AS customer, c.created_at, c.updated_at,
    c.seq AS events, c.messages, c.tokens,
    (
        SELECT jsonb_strip_nulls(coalesce(jsonb_object_agg(one.key, one.value ORDER BY e.seq), '{}'))
        FROM foldlog.events e, jsonb_each(foldlog.as_jsonb(e.payload)) one
        WHERE e.conversation = c.id AND e.kind = 'attributes'
    ) AS attributes
FROM foldlog.conversations c LEFT JOIN foldlog.parties p ON p.id = c.customer
WHERE c.name <> '' AND c.seq > 0;

CREATE VIEW foldlog.report_events AS
SELECT c.tenant, c.name AS ticket, e.seq, e.kind, e.channel, e.audience,
    customer.name AS customer, actor.name AS actor,
    coalesce(e.source_at, e.recorded_at) AS happened_at, e.recorded_at,
    e.label, e.ref, e.through, e.tokens, e.payload IS NULL AS erased,
    EXISTS (
        SELECT FROM foldlog.events r WHERE r.conversation = e.conversation AND r.kind = 'retraction'
            AND e.seq BETWEEN r.ref AND r.through AND e.kind IN ('message', 'pin', 'document')
    ) AS retracted,
    foldlog.as_jsonb(e.payload) AS data
FROM foldlog.events e
JOIN foldlog.conversations c ON c.id = e.conversation
LEFT JOIN foldlog.parties customer ON customer.id = c.customer
LEFT JOIN foldlog.parties actor ON actor.id = e.actor
WHERE c.name <> '';

CREATE VIEW foldlog.report_messages AS
SELECT tenant, ticket, seq, channel, audience, customer, actor, happened_at, recorded_at,
    label AS role, ref AS reply_to, tokens, erased, retracted, foldlog.message_text(data) AS text, data
FROM foldlog.report_events WHERE kind = 'message';

CREATE VIEW foldlog.report_prompts AS
SELECT tenant, ticket, seq, channel, audience, customer, actor, recorded_at,
    substring(label FROM '^(.*):') AS policy, substring(label FROM '[0-9]+$')::int AS policy_version,
    (data ->> 'tokens')::int AS tokens, (data #>> '{summary,0}')::int AS summary,
    coalesce(jsonb_array_length(data -> 'recalled'), 0) AS recalled
FROM foldlog.report_events WHERE kind = 'prompt';

CREATE VIEW foldlog.report_summaries AS
SELECT tenant, ticket, seq, channel, audience, customer, recorded_at, ref AS first_seq, through AS last_seq,
    erased, data ->> 'text' AS text, data ->> 'summarizer' AS summarizer, data ->> 'model' AS model,
    (data ->> 'input_tokens')::bigint AS input_tokens, (data ->> 'output_tokens')::bigint AS output_tokens,
    (data ->> 'cost')::numeric AS cost
FROM foldlog.report_events WHERE kind = 'summary';
