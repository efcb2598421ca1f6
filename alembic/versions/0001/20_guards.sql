CREATE FUNCTION foldlog.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '%.% is append-only: % is refused', TG_TABLE_SCHEMA, TG_TABLE_NAME, TG_OP
        USING ERRCODE = 'restrict_violation';
END
$$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON foldlog.events
    FOR EACH STATEMENT EXECUTE FUNCTION foldlog.refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON foldlog.policies
    FOR EACH STATEMENT EXECUTE FUNCTION foldlog.refuse_change();
CREATE TRIGGER keep_heads BEFORE DELETE OR TRUNCATE ON foldlog.conversations
    FOR EACH STATEMENT EXECUTE FUNCTION foldlog.refuse_change();
