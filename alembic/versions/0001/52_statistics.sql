-- ANALYZE would copy samples of these columns into pg_statistic, where no erasure reaches them.
ALTER TABLE foldlog.events ALTER payload SET STATISTICS 0, ALTER salt SET STATISTICS 0;
ALTER TABLE foldlog.parties ALTER name SET STATISTICS 0;
ALTER TABLE foldlog.pieces ALTER text SET STATISTICS 0, ALTER reply SET STATISTICS 0;
